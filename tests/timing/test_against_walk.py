"""Each timing against a plain walk over the days, with definition and position stored between firings."""

import json
from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice

from dateutil.relativedelta import relativedelta
from dateutil.rrule import rrulestr
from hypothesis import given, settings
from hypothesis import strategies as st

from bpmn_schedule.errors import NeverFires
from bpmn_schedule.timing import (
    BusinessDay,
    Calendar,
    Cron,
    FixedDelay,
    Hopex,
    Position,
    Recurrence,
    Simple,
    load_timing,
    micros,
    moment,
    parse_timing,
    read_zone,
)

quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)
WEEKDAYS = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
# Each day is shortly before a clock change of its zone, a month's end or a leap day.
PLACES = [
    ("Europe/Rome", date(2027, 3, 24)),
    ("Europe/Rome", date(2027, 10, 27)),
    ("America/New_York", date(2028, 2, 26)),
    ("America/Santiago", date(2027, 9, 1)),
    ("Australia/Lord_Howe", date(2027, 3, 30)),
    ("Africa/Cairo", date(2027, 10, 25)),
    ("UTC", date(2028, 1, 28)),
]
clocks = st.sampled_from([time(0), time(0, 30), time(1, 45), time(2), time(2, 30), time(9), time(23, 30)])
rolls = st.sampled_from(["next", "previous", "skip"])


def subsets(values, most=3):
    return st.lists(st.sampled_from(list(values)), min_size=1, max_size=most, unique=True).map(sorted)


def listed(values):
    return ",".join(map(str, values))


@st.composite
def starts(draw):
    name, day = draw(st.sampled_from(PLACES))
    return read_zone(name), datetime.combine(day + timedelta(draw(st.integers(0, 5))), draw(clocks))


def calendar_near(data, day):
    closed = {day + timedelta(offset): "holiday" for offset in data.draw(subsets(range(40), 8))}
    return Calendar("office", data.draw(st.sampled_from(["Mon-Fri", "Sun-Thu", "Mon-Sun", "Tue,Sat"])), closed=closed)


def instant(wall, zone):
    """The first pass; in a gap, the first minute that exists."""
    while wall.replace(tzinfo=zone).astimezone(UTC).astimezone(zone).replace(tzinfo=None) != wall:
        wall += timedelta(minutes=1)
    return wall.replace(tzinfo=zone).astimezone(UTC)


def days(first, count):
    return (first + timedelta(offset) for offset in range(count))


def rolled(times, zone, calendar, roll):
    moved = set()
    for one in times:
        wall = original = one.astimezone(zone).replace(tzinfo=None, fold=0)
        while roll != "skip" and not calendar.is_open(wall.date()):
            wall += timedelta(1 if roll == "next" else -1)
        if calendar.is_open(wall.date()):
            moved.add(one if wall == original else instant(wall, zone))
    return moved


def fired(timing, now, until, calendar=None):
    """The firings up to `until`. Replanning under an unchanged calendar must change none."""
    stored = json.dumps(timing.definition())
    try:
        position = timing.series(calendar).first(micros(now))
    except NeverFires:
        return []
    times = []
    while position.time is not None and position.time <= micros(until):
        series = load_timing(json.loads(stored)).series(calendar)
        assert position.time == micros(now) or series.replan(position).time == position.time
        times.append(moment(position.time))
        following = series.after_outcome(series.advance(position), position.time)
        assert following.nominal > position.nominal
        position = Position(*json.loads(json.dumps(following)))
    return times


def within(times, first, last):
    return sorted({one for one in times if first <= one <= last})


@quick
@given(starts(), st.sampled_from([(0, 1), (0, 3), (0, 14), (1, 0), (3, 0), (12, 0), (1, 1)]))
def test_simple(start, interval):
    (zone, wall), (months, step) = start, interval
    walk = [instant(wall + relativedelta(months=months * k, days=step * k), zone) for k in range(15)]
    timing = Simple(wall, repeat_interval=f"P{months}M{step}D", timezone=zone)
    assert fired(timing, walk[0] - timedelta(1), walk[-1]) == walk


@quick
@given(starts(), subsets([0, 15, 30, 59]), subsets([0, 1, 2, 3, 23]), subsets([1, 28, 29, 30, 31]), subsets(range(7)))
def test_cron_with_fixed_times(start, minutes, hours, numbers, weekdays):
    zone, wall = start
    now, until = instant(wall, zone), instant(wall + timedelta(35), zone)
    active = [day for day in days(wall.date(), 37) if day.day in numbers or day.isoweekday() % 7 in weekdays]
    walk = [instant(datetime.combine(day, time(h, m)), zone) for day in active for h in hours for m in minutes]
    timing = Cron(f"{listed(minutes)} {listed(hours)} {listed(numbers)} * {listed(weekdays)}", timezone=zone)
    assert fired(timing, now, until) == within(walk, now + timedelta(seconds=1), until)


@quick
@given(starts(), subsets([0, 1, 2, 3, 23]))
def test_cron_that_follows_real_time(start, hours):
    zone, wall = start
    now = instant(wall, zone)
    quarters = [now + timedelta(minutes=15 * k) for k in range(1, 4 * 24 * 6)]
    walk = [one for one in quarters if one.astimezone(zone).hour in hours]
    assert fired(Cron(f"*/15 {listed(hours)} * * *", timezone=zone), now, quarters[-1]) == walk


@quick
@given(starts(), st.sampled_from([5, 7, 24, 36, 100]), rolls, st.data())
def test_an_uneven_grid_rolls_without_losing_a_firing(start, hours, roll, data):
    zone, wall = start
    first, calendar = instant(wall, zone), calendar_near(data, wall.date())
    now, until = first - timedelta(30), first + timedelta(12)
    walk = rolled([first + timedelta(hours=hours * k) for k in range(45 * 24 // hours)], zone, calendar, roll)
    timing = Simple(first, repeat_interval=f"PT{hours}H", timezone=zone, calendar="office", roll=roll)
    assert fired(timing, now, until, calendar) == within(walk, now, until)


@quick
@given(starts(), subsets([0, 2, 9, 23]), subsets(range(7), 7), rolls, st.data())
def test_rolled_cron_and_its_backfill(start, hours, weekdays, roll, data):
    zone, wall = start
    now, calendar = instant(wall, zone) + timedelta(seconds=1), calendar_near(data, wall.date())
    until = now + timedelta(20)
    active = [day for day in days(wall.date() - timedelta(30), 90) if day.isoweekday() % 7 in weekdays]
    walk = [instant(datetime.combine(day, time(hour)), zone) for day in active for hour in hours]
    timing = Cron(f"0 {listed(hours)} * * {listed(weekdays)}", timezone=zone, calendar="office", roll=roll)
    to_come = rolled([one for one in walk if one > now], zone, calendar, roll)
    assert fired(timing, now, until, calendar) == within(to_come, now, until)
    backfill = timing.series(calendar).between(Position(None, 0, 0, 0), micros(now), micros(until))
    assert [moment(one.time) for one in backfill] == within(rolled(walk, zone, calendar, roll), now, until)


@quick
@given(starts(), st.integers(-22, 22).filter(bool), clocks, st.data())
def test_business_day(start, n, at, data):
    zone, wall = start
    now, calendar = instant(wall, zone), calendar_near(data, wall.date())
    until, walk = now + timedelta(370), []
    for month in (wall.date() + relativedelta(months=k, day=1) for k in range(14)):
        open_days = list(filter(calendar.is_open, days(month, monthrange(month.year, month.month)[1])))
        if abs(n) <= len(open_days):
            walk.append(instant(datetime.combine(open_days[n - (n > 0)], at), zone))
    timing = BusinessDay(n, at=at, timezone=zone, calendar="office")
    assert fired(timing, now, until, calendar) == within(walk, now + timedelta(seconds=1), until)


@quick
@given(starts(), st.integers(1, 3), subsets(range(7)), clocks, st.sampled_from([0, 3, 22]))
def test_hopex_weekly_window(start, period, weekdays, begin, hours):
    zone, wall = start
    now, until = instant(wall, zone), instant(wall + timedelta(22), zone)
    monday = wall.date() - timedelta(wall.weekday())
    active = [d for d in days(wall.date(), 24) if d.weekday() in weekdays and (d - monday).days // 7 % period == 0]
    openings = [datetime.combine(day, begin) for day in active]
    walk = [instant(one + timedelta(minutes=m), zone) for one in openings for m in range(0, hours * 60 + 1, 170)]
    end = (datetime.combine(monday, begin) + timedelta(hours=hours)).time()
    xml = f"""<scheduling><start date="{wall:%Y/%m/%d}" hour="{wall:%H:%M:%S}"/>
        <weeklyrepeat weeksperiod="{period}" daysofweek="{listed(WEEKDAYS[day] for day in weekdays)}">
        <timescheduling begin="{begin}" end="{end}" repeat="02:50:00"/></weeklyrepeat></scheduling>"""
    assert fired(Hopex(xml, timezone=zone), now - timedelta(1), until) == within(walk, now, until)


@quick
@given(starts(), st.integers(1, 40))
def test_fixed_delay(start, hours):
    zone, wall = start
    walk = [instant(wall, zone) + timedelta(hours=hours * k) for k in range(8)]
    assert fired(FixedDelay(f"PT{hours}H", timezone=zone), walk[0], walk[-1]) == walk


@st.composite
def rules(draw):
    """Rules that fire often enough for dateutil, which walks, to find their dates quickly."""
    frequency = draw(st.sampled_from(["YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY", "MINUTELY", "SECONDLY"]))
    weekdays = st.builds("BYDAY={}".format, subsets(WEEKDAYS).map(listed))
    numbers = st.builds("BYMONTHDAY={}".format, subsets([1, 15, 29, 31, -1, -3]).map(listed))
    counted = st.builds("BYDAY={}".format, subsets(["1MO", "-1FR", "2SU", "-2TU", "5WE"]).map(listed))
    year_days = st.builds("BYYEARDAY={}".format, subsets([1, 60, 366, -1, -306]).map(listed))
    weeks = st.builds("BYWEEKNO={};{}".format, subsets([1, 20, 52, -1]).map(listed), weekdays)
    months = st.builds("BYMONTH={};{}".format, subsets([1, 3, 10]).map(listed), numbers | counted)
    picked = st.builds("{};BYSETPOS={}".format, weekdays, subsets([1, 2, -1]).map(listed))
    choices = {
        "YEARLY": [weekdays, numbers, counted, year_days, weeks, months, picked],
        "MONTHLY": [weekdays, numbers, counted, picked],
        "WEEKLY": [weekdays],
        "DAILY": [weekdays, numbers],
        "HOURLY": [weekdays, st.just("BYMINUTE=5,10,20;BYSETPOS=-1,1")],
        "MINUTELY": [st.just("BYSECOND=0,30")],
        "SECONDLY": [st.just("BYMINUTE=3;BYSECOND=1,2,3,4,5,6,7,8,9")],
    }
    parts = [f"FREQ={frequency}", f"INTERVAL={draw(st.sampled_from([1, 2, 3, 5]))}"]
    parts += [draw(st.just("") | st.one_of(choices[frequency])), f"WKST={draw(st.sampled_from(['MO', 'SU']))}"]
    if frequency != "SECONDLY":
        parts.append(draw(st.sampled_from(["", "BYHOUR=0,1,2,3,4,23"])))
    return ";".join(filter(None, parts))


@settings(quick, max_examples=200)
@given(starts(), rules(), st.integers(0, 9))
def test_recurrence_from_any_age(start, rule, age):
    zone, wall = start
    if rule.split(";")[0][5:] in ("HOURLY", "MINUTELY", "SECONDLY"):
        zone = read_zone("UTC")
    walk = sorted({instant(one, zone) for one in islice(rrulestr(rule, dtstart=wall), 20)})
    assert fired(Recurrence(rule, start_time=wall, timezone=zone), walk[age], walk[-1]) == walk[age:]


@settings(quick, max_examples=40)
@given(
    starts(), st.sampled_from(["0 9,15 * * *", "*/20 * * * *", "30 2 1,L * *"]), st.integers(0, 600), rolls, st.data()
)
def test_catching_up_equals_stepping(start, expression, hours, roll, data):
    zone, wall = start
    calendar = data.draw(st.none() | st.just(calendar_near(data, wall.date())))
    series = Cron(expression, timezone=zone, calendar=calendar and "office", roll=calendar and roll).series(calendar)
    first = newest = series.first(micros(instant(wall, zone)))
    now, missed = first.time + hours * 3_600_000_000, 0
    while (following := series.advance(newest)).time <= now:
        newest, missed = following, missed + 1
    caught, count = series.catch_up(first, now)
    assert (caught.time, count, series.advance(caught).time) == (newest.time, min(missed, 1000), following.time)


@quick
@given(
    starts(), st.sampled_from(["0 9 * * *", "0 9,15 * * *", "0 9,15 * * 0,1,6", "R/PT5H", "R/P2D"]), rolls, st.data()
)
def test_calendar_edits_never_repeat_an_occurrence_or_an_instant(start, text, roll, data):
    zone, wall = start
    timing = parse_timing(text, timezone=zone, calendar="office", roll=roll)
    position = timing.series(Calendar("office")).first(micros(instant(wall, zone)))
    done = []
    for _ in range(4):
        series = timing.series(calendar_near(data, wall.date()))
        position = series.replan(position)
        for _ in range(data.draw(st.integers(1, 5))):
            if position.time is not None:
                done.append(position)
                position = series.advance(position)
    assert [one.nominal for one in done] == sorted({one.nominal for one in done})
    assert len({one.time for one in done}) == len(done)

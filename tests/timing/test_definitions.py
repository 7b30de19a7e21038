"""Reading, describing, storing and changing timings."""

import json
import pickle
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta

import pytest

from bpmn_schedule.errors import InvalidSchedule
from bpmn_schedule.timing import (
    BusinessDay,
    Cron,
    FixedDelay,
    Simple,
    describe_duration,
    load_timing,
    moment,
    parse_timing,
    read_date,
    read_duration,
    read_time,
    read_zone,
)

DESCRIPTIONS = {
    "0 10 * * 1": "every Monday at 10:00 (UTC)",
    "0 10 ? * 2": "every Monday at 10:00 (UTC)",
    "0 0 10 ? * MON": "every Monday at 10:00 (UTC)",
    "*/5 9-17 * * MON-FRI": "every 5 minutes from 09:00 to 17:55, every Monday to Friday (UTC)",
    "30 * * * *": "every hour at minute 30 (UTC)",
    "* * * * * *": "every second (UTC)",
    "@daily": "every day at 00:00 (UTC)",
    "0 9 1,15 1 FRI": "on the 1st and 15th of January and every Friday in January at 09:00 (UTC)",
    "0 0 9 13 * FRI": "on the 13th of every month, if it is a Friday, at 09:00 (UTC)",
    "0 0 18 LW * ? 2030": "on the last weekday of every month in 2030 at 18:00 (UTC)",
    "0 9 * * MON#2": "on the 2nd Monday of every month at 09:00 (UTC)",
    "PT5M": "once, 5 minutes after creation",
    "2 hours": "once, 2 hours after creation",
    "2027-03-01 09:00": "once on 1 March 2027 at 09:00 (UTC)",
    "1 March 2027 at 9 am": "once on 1 March 2027 at 09:00 (UTC)",
    "2027-03-01T09:00+01:00[Europe/Rome]": "once on 1 March 2027 at 09:00 (Europe/Rome)",
    "R4/P3D": "every 3 days, starting 3 days after creation, 4 times",
    "R/2027-03-01T09:00/P1M": "every month, starting 1 March 2027 at 09:00 (UTC)",
    "R2/2027-03-01/2027-03-08": "every week, starting 1 March 2027, 2 times (UTC)",
    "R/PT1H/2027-04-01": "every hour, starting 1 hour after creation, until 1 April 2027 (UTC)",
    "last business day at 18:00": "on the last business day of every month at 18:00 (UTC)",
    "3rd Business Day at 9:00": "on the 3rd business day of every month at 09:00 (UTC)",
    "second to last working day of the month": "on the 2nd last business day of every month at 00:00 (UTC)",
    "FIXED_DELAY|30s": "30 seconds after each firing ends",
    "DAILY|12:30,15:30|Europe/Rome": "every day at 12:30 and 15:30 (Europe/Rome)",
    "daily | 15:45, 12:30": "every day at 12:30 and 15:45 (UTC)",
    "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO,TH;BYHOUR=9;COUNT=4": (
        "every 2 weeks on Monday and Thursday at 09:00, 4 times (UTC)"
    ),
    "DTSTART:20270131T090000 RRULE:FREQ=MONTHLY": (
        "every month on the 31st, if it has one, at 09:00, from 31 January 2027 (UTC)"
    ),
    "0 9 31 * *": "on the 31st of every month that has one at 09:00 (UTC)",
    "FREQ=MONTHLY;BYDAY=MO,FR;BYSETPOS=-1": "every Monday and Friday, but only the last of these in each month (UTC)",
    '<scheduling><start hour="09:00:00"><relativedate daysfromreference="3"/></start></scheduling>': (
        "once 3 days after creation at 09:00 (UTC)"
    ),
    '<scheduling><start date="2027/03/01"/><monthlyrepeat daysofmonth="L"/></scheduling>': (
        "every month on the last day at 00:00, starting on 1 March 2027 at 00:00 (UTC)"
    ),
}


def test_a_zone_without_summer_time_is_refused_as_input_but_still_loads():
    with pytest.raises(InvalidSchedule, match="Use America/New_York"):
        parse_timing("0 9 * * *", timezone="est")
    stored = load_timing(parse_timing("0 9 * * *").definition() | {"timezone": "EST"})
    assert stored.preview(1, now="2027-07-01")[0].isoformat() == "2027-07-01T09:00:00-05:00"


@pytest.mark.parametrize(("text", "description"), DESCRIPTIONS.items())
def test_each_notation_is_read_described_and_stored(text, description):
    timing = parse_timing(text)
    assert timing.describe() == description
    copies = [parse_timing(f"  '{text}'\n"), load_timing(json.loads(json.dumps(timing.definition())))]
    assert {*copies, pickle.loads(pickle.dumps(timing)), timing.replace()} == {timing}


def test_a_dash_is_disabled():
    disabled = parse_timing(" - ", timezone="Europe/Rome")
    assert (bool(disabled), disabled.describe(), disabled.preview()) == (False, "disabled", [])


def test_daily_fires_at_exactly_its_times():
    times = parse_timing("DAILY|12:30,15:45|Europe/Rome").preview(3, "2027-03-01")
    assert [f"{time:%d %H:%M%z}" for time in times] == ["01 12:30+0100", "01 15:45+0100", "02 12:30+0100"]


def test_a_repeating_interval_waits_one_interval_unless_it_has_a_start():
    assert [time.day for time in parse_timing("R2/P3D").preview(9, "2027-03-01")] == [4, 7]
    assert [time.day for time in parse_timing("R2/P3D", start_time="2027-03-02").preview(9, "2027-03-01")] == [2, 5]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Cron("0 0 10 ? * 2"), "ambiguous: in quartz, every Monday at 10:00; in spring, every Tuesday"),
        (lambda: Cron("0 25 * * *"), "hour must be 0 to 23"),
        (lambda: Cron("0 9 *"), "3 fields"),
        (lambda: Cron("@daily", dialect="quarz"), "Did you mean 'quartz'"),
        (lambda: Cron("@daily", timezone="rome"), "Did you mean 'Europe/Rome'"),
        (lambda: Cron("@daily", roll="skip"), "needs a calendar"),
        (lambda: Cron("@daily").replace(expresion="@hourly"), "Did you mean 'expression'"),
        (lambda: Cron("@daily").replace(expression=None), "expression None"),
        (lambda: Simple(""), "start_time '' is empty"),
        (lambda: Simple("03/04/2027"), "ambiguous: 3 April 2027 or 4 March 2027"),
        (lambda: Simple("Tue 1 March 2027"), "is a Monday"),
        (lambda: Simple("2027-02-30"), "out of range"),
        (lambda: Simple(repeat_count=2), "needs a repeat_interval"),
        (lambda: Simple(repeat_count=True), "whole number"),
        (lambda: Simple(repeat_count=""), "whole number"),
        (lambda: Simple(repeat_count="1.000"), "whole number"),
        (lambda: Simple(repeat_interval=30), "needs a unit"),
        (lambda: Simple(repeat_interval="1M"), "minutes or months"),
        (lambda: Simple(at="24:00"), "not a time of day"),
        (lambda: BusinessDay(0), "names no day"),
        (lambda: FixedDelay("-5s"), "not negative"),
        (lambda: read_duration("P1M", "lease"), "lease 'P1M' counts months"),
        (lambda: parse_timing("PT5M", dialect="unix"), "does not apply"),
        (lambda: parse_timing("@daily", reference="2027-01-01"), "does not apply"),
        (lambda: parse_timing("2027-03-01", start_time="2027-01-01"), "Give only one"),
        (lambda: parse_timing("DAILY|9:00|Europe/Rome", timezone="UTC"), "Give only one"),
        (lambda: parse_timing("whenever"), "no notation"),
        (lambda: load_timing({"kind": "lunar"}), "not a timing"),
    ],
)
def test_errors_name_the_cause(build, message):
    with pytest.raises(InvalidSchedule, match=message):
        build()


def test_equal_meanings_have_one_definition():
    typed = Simple("2027-03-01T10:00+01:00", at="9am", repeat_interval="1 week", repeat_count="4", timezone="utc")
    built = Simple(datetime(2027, 3, 1, 9, tzinfo=UTC), at=time(9), repeat_interval=timedelta(7), repeat_count=4)
    assert typed == built
    assert typed.definition() == {
        "kind": "simple",
        "start_time": "2027-03-01T09:00:00+00:00",
        "at": "09:00:00",
        "repeat_interval": "P7D",
        "repeat_count": 4,
    }


@pytest.mark.parametrize("zone", [None, UTC])
@pytest.mark.parametrize(
    "parts", [(33, 1, 4), (2027, 3, 1, 9, 0, 5), (2027, 3, 1, 9, 0, 0, 120_000), (1969, 1, 1, 0, 0, 0, 1)]
)
def test_a_start_is_stored_as_python_spells_it(parts, zone):
    start = datetime(*parts, tzinfo=zone)
    timing = Simple(start, timezone="UTC")
    assert timing.start_time == start.isoformat()
    assert load_timing(timing.definition()).preview(now="0001-01-03") == [start.replace(tzinfo=UTC)]


def test_replace_changes_only_the_fields_given():
    timing = Simple("2027-03-01 09:00", end_time="2027-04-01")
    changed = timing.replace(timezone=" america/new york ", end_time=None)
    assert changed.preview(1, "2027-01-01")[0].isoformat() == "2027-03-01T09:00:00-05:00"
    assert (changed.end_time, timing.end_time) == (None, "2027-04-01")
    with pytest.raises(AttributeError):
        timing.end_time = None


@pytest.mark.parametrize(
    "value",
    [
        *("2027-03-25T18:00", "2027-03-25 17:00z", "20270325T170000Z", "2027/3/25 6 PM", "25.03.2027 18:00"),
        *("03/25/2027 6:00pm", "Thursday, March 25th, 2027 at 18:00", "25-Mar-27 18:00", "2027-03-25 19:00 +02:00"),
        *("2027-03-25 17:00 UTC", "2027-03-25 13:00 America/New_York", datetime(2027, 3, 25, 18)),
    ],
)
def test_times_as_people_type_them(value):
    assert moment(read_time(value, read_zone("Europe/Rome"), "time")) == datetime(2027, 3, 25, 17, tzinfo=UTC)


def test_a_date_as_an_end_covers_its_day():
    end = read_time(date(2027, 3, 28), read_zone("Europe/Rome"), "end_time", end=True)
    assert moment(end + 1) == datetime(2027, 3, 28, 22, tzinfo=UTC)
    assert read_date("2027-03-28 00:00:00", "day") == date(2027, 3, 28)


@pytest.mark.parametrize("value", ["PT1H30M", "pt90m", "1.5 hours", "1h30m", "1 hour and 30 min", "PT1,5H", "5400s"])
def test_durations_as_people_type_them(value):
    assert describe_duration(read_duration(value, "lease")) == "1 hour 30 minutes"


def test_previewed_times_can_be_pickled():
    times = Cron("@daily", timezone="Europe/Rome").preview(2)
    assert pickle.loads(pickle.dumps(times)) == times


def test_heavy_libraries_load_on_first_use():
    program = "import sys, bpmn_schedule.timing; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"holidays", "lxml", "dateutil", "croniter", "icalendar"} & set(loaded)

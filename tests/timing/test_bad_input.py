"""Any input gives a result or a ScheduleError, and each limit holds from both sides."""

import random
import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest

from bpmn_schedule.errors import InvalidSchedule, ScheduleError
from bpmn_schedule.timing import (
    BusinessDay,
    Cron,
    FixedDelay,
    Hopex,
    Recurrence,
    Simple,
    load_timing,
    parse_timing,
    read_dates,
    read_duration,
    read_weekdays,
)

ROUNDS = 500
ONE_OFF = '<scheduling><start date="2027/03/01"/></scheduling>'
REPEAT = '<scheduling><dailyrepeat><endrepeat repeatnumber="{}"/></dailyrepeat></scheduling>'
EVENT = "BEGIN:VEVENT\nDTSTART:20271225\nRRULE:FREQ=YEARLY;COUNT=1\nEND:VEVENT\n"
SEEDS = {
    "cron": ["0 9 * * MON-FRI", "0 0/5 1-3 L-2W * ? 2030", "0 0 9 ? JAN,DEC 6#3", "@daily", "*/5 * 1,L * 5L"],
    "iso": ["R4/2027-03-01T09:00+01:00/P1M2DT3.5S", "R/P1Y/2030-01-01", "-P60D", "25 Dec 2027 6pm", "1h 30 min"],
    "words": ["2nd last business day at 18:00", "DAILY|12:30,15:45|Europe/Rome", "FIXED_DELAY|30s"],
    "rrule": [
        "DTSTART;TZID=Europe/Rome:20270301T090000\nRRULE:FREQ=YEARLY;BYWEEKNO=1;BYDAY=MO;COUNT=5\nEXDATE:20280103",
        "FREQ=MONTHLY;INTERVAL=2;BYDAY=-1FR,2MO;BYSETPOS=1;UNTIL=20300101T000000Z",
        "FREQ=MINUTELY;INTERVAL=7;BYHOUR=2;BYMONTHDAY=28",
    ],
    "hopex": [
        '<scheduling><reference date="2027/01/31"/><start hour="R02:00:00" executeatstart="y">'
        '<relativedate dayofmonth="L" monthsfromreference="1"/></start><monthlyrepeat monthsperiod="2">'
        '<endrepeat date="2030/01/01"/><timescheduling begin="22:00:00" end="02:00:00" repeat="01:00:00"/>'
        "</monthlyrepeat></scheduling>",
        '<scheduling><start><relativedate daysfromreference="3"/></start><dailyrepeat daysperiod="2"/></scheduling>',
    ],
}
LISTS = [
    'Holidays\nStart;End;Name\n25/12/2027;26/12/2027;"Christmas"\n1 Jan 2028;;New Year\n',
    "BEGIN:VCALENDAR\nBEGIN:VEVENT\nDTSTART;VALUE=DATE:20271225\nDTEND:20271227\nRRULE:FREQ=YEARLY;COUNT=3\n"
    "EXDATE:20281225\nSUMMARY:Christmas\nEND:VEVENT\nEND:VCALENDAR\n",
]
NUMBERS = ["0", "1", "2", "12", "29", "31", "60", "99", "0001", "9999", "999999", "99991231", "00010101", "9" * 5000]
PIECES = [*NUMBERS, *"*?/-,#;:=|<>\"'[]&.LWRPTZ \n\0", "", "\u0663", "\u00b2", "\u017f", "\u0130", "\ud800", "\u00a0"]
ODD_VALUES = [
    *(
        None,
        True,
        0,
        -1,
        10**400,
        1.5,
        float("nan"),
        float("inf"),
        Decimal("NaN"),
        "",
        " ",
        "x",
        b"x",
        [],
        {},
        object(),
    ),
    *(date.min, date.max, datetime.min, datetime.max, time.max, timedelta.min, timedelta.max, timedelta(0)),
    *("0001-01-03", "9999-12-29 23:00", "0001-01-01T00:00+14:00", "P999Y", "-P999Y", "P1M", "IT", "previous", "09:00"),
]


def mutated(rng, text):
    tokens = re.findall(r"\d+|[A-Za-z]+|.", text, re.S)
    for _ in range(rng.randint(1, 3)):
        index = rng.randrange(len(tokens))
        if numbers := [at for at, token in enumerate(tokens) if token.isdigit() and rng.random() < 0.2]:
            tokens[rng.choice(numbers)] = rng.choice(NUMBERS)
        else:
            tokens[index] = rng.choice([rng.choice(PIECES), rng.choice(tokens), tokens[index] + rng.choice(PIECES)])
    return "".join(tokens)


def exercise(timing):
    assert timing.describe()
    assert load_timing(timing.definition()) == timing
    times = [one.timestamp() for one in timing.preview(3, "2027-03-27 12:00")]
    assert times == sorted(times)


@pytest.mark.parametrize("notation", SEEDS)
def test_mutated_text(notation):
    rng, accepted = random.Random(notation), 0
    for _ in range(ROUNDS):
        text = mutated(rng, rng.choice(SEEDS[notation]))
        with suppress(ScheduleError):
            if timing := parse_timing(text, calendar=rng.choice([None, None, None, "IT"])):
                exercise(timing)
                accepted += 1
    assert 0 < accepted < ROUNDS


@pytest.mark.parametrize("text", LISTS, ids=["csv", "icalendar"])
def test_mutated_holiday_lists(text):
    rng, accepted = random.Random(text), 0
    for _ in range(ROUNDS // 2):
        with suppress(ScheduleError):
            accepted += bool(read_dates(mutated(rng, text).encode(errors="surrogatepass")))
    assert 0 < accepted < ROUNDS // 2


@pytest.mark.parametrize(
    "timing",
    [
        Simple(repeat_interval="P1M", timezone="Pacific/Kiritimati"),
        Cron("0 9 * * *", timezone="America/Adak"),
        Recurrence("FREQ=WEEKLY;BYDAY=MO,FR;BYSETPOS=1"),
        Hopex(REPEAT.format(3)),
        BusinessDay(1),
        FixedDelay("P1M"),
    ],
    ids=lambda timing: timing.kind,
)
def test_odd_values_in_every_field(timing):
    rng, accepted = random.Random(timing.kind), 0
    changes = [{field: value} for field in timing.fields for value in ODD_VALUES]
    usable = []
    for change in changes:
        with suppress(ScheduleError):
            exercise(timing.replace(**change))
            usable.append(change)
    for _ in range(ROUNDS // 5):
        with suppress(ScheduleError):
            exercise(timing.replace(**{**rng.choice(usable), **rng.choice(usable), **rng.choice(usable)}))
            accepted += 1
    assert accepted
    assert len(usable) < len(changes)


def test_odd_values_for_the_readers():
    refused = 0
    for value in ODD_VALUES:
        for read in (parse_timing, load_timing, read_weekdays, lambda value: read_duration(value, "lease")):
            try:
                read(value)
            except ScheduleError:
                refused += 1
    assert refused > 3 * len(ODD_VALUES)


def days_from_1800(count):
    return f"start,end\n1800-01-01,{date(1800, 1, 1) + timedelta(count - 1)}".encode()


@pytest.mark.parametrize(
    ("build", "limit"),
    [
        (lambda size: Cron("0 9 * * *".ljust(size)), 2000),
        (lambda size: Recurrence("FREQ=DAILY".ljust(size)), 100_000),
        (lambda size: Hopex(ONE_OFF.ljust(size)), 100_000),
        (lambda size: Simple("2027-03-01".ljust(size)), 200),
        (lambda size: read_dates(b"2027-03-01\n".ljust(size, b" ")), 2_000_000),
        (lambda count: read_dates(days_from_1800(count)), 100_000),
        (lambda count: Recurrence(f"FREQ=DAILY;COUNT={count}"), 100_000),
        (lambda count: Recurrence(f"FREQ=DAILY;INTERVAL={count}"), 1_000_000),
        (lambda count: Hopex(REPEAT.format(count)), 100_000),
        (lambda count: Simple(repeat_interval="1s", repeat_count=count), 1_000_000_000),
        (lambda years: Simple(repeat_interval=f"P{years}Y"), 1000),
        (lambda less: Simple(repeat_interval=timedelta(microseconds=1000 - less)), 0),
        (lambda day: Simple(f"9999-12-{day}"), 29),
        (lambda year: Cron(f"0 0 9 1 1 ? {year}", dialect="quartz"), 2099),
        (lambda year: Cron(f"0 9 1 1 ? {year}", dialect="jamio"), 2199),
        (lambda count: read_dates(f"BEGIN:VCALENDAR\n{EVENT * count}END:VCALENDAR".encode()), 500),
        (lambda n: BusinessDay(n), 31),
        (lambda n: Simple().preview(n), 10_000),
    ],
)
def test_limits(build, limit):
    assert build(limit)
    with pytest.raises(InvalidSchedule):
        build(limit + 1)

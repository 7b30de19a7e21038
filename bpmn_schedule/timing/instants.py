"""Instants, wall-clock readings, and the way between them when the clocks change.

An instant counts microseconds since the epoch in UTC. A wall counts them as a zone's clock shows them, and a day is a
wall divided by `DAY`. Integers keep the arithmetic fast and free of overflow.
"""

from bisect import bisect_left
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
DAY_SECONDS = 86_400
MICROSECOND = timedelta(microseconds=1)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WALL_EPOCH = datetime(1970, 1, 1)
_EPOCH_ORDINAL = _EPOCH.toordinal()


def micros(value: datetime) -> int:
    """The instant of an aware datetime."""
    span = value - _EPOCH
    return (span.days * DAY_SECONDS + span.seconds) * SECOND + span.microseconds


def moment(instant: int) -> datetime:
    """An instant as an aware datetime in UTC."""
    return _EPOCH + timedelta(0, 0, instant)


def day_of(value: date) -> int:
    return value.toordinal() - _EPOCH_ORDINAL


def date_of(day: int) -> date:
    return date.fromordinal(day + _EPOCH_ORDINAL)


def weekday_of(day: int) -> int:
    """0 is Monday."""
    return (day + 3) % 7


def month_of(day: int) -> int:
    """Months since the year 0."""
    value = date_of(day)
    return value.year * 12 + value.month - 1


def month_span(month: int) -> tuple[int, int]:
    """The first day of a month, and its length."""
    year, index = divmod(month, 12)
    first = day_of(date(year, index + 1, 1))
    return first, 31 if index == 11 else day_of(date(year, index + 2, 1)) - first


# A margin at both ends keeps every instant a valid datetime in every zone.
FIRST_DAY = day_of(date(1, 1, 3))
LAST_DAY = day_of(date(9999, 12, 29))
FIRST = FIRST_DAY * DAY
LAST = (LAST_DAY + 1) * DAY - 1
FIRST_MONTH = month_of(FIRST_DAY)
LAST_MONTH = month_of(LAST_DAY)


def wall_of(naive: datetime) -> int:
    return (naive - _WALL_EPOCH) // MICROSECOND


def naive_of(wall: int) -> datetime:
    return _WALL_EPOCH + timedelta(0, 0, wall)


def since_midnight(clock: time) -> int:
    return clock.hour * HOUR + clock.minute * MINUTE + clock.second * SECOND + clock.microsecond


def _in_range(value: int) -> int:
    return value if FIRST <= value <= LAST else max(FIRST, min(value, LAST))


def to_wall(instant: int, zone: ZoneInfo) -> int:
    if zone.key == "UTC":
        return instant
    offset = moment(_in_range(instant)).astimezone(zone).utcoffset()
    assert offset is not None
    return instant + offset // MICROSECOND


def readings(wall: int, zone: ZoneInfo) -> tuple[int, int]:
    """A wall read with the offset before, and after, a clock change that touches it.

    The two are equal on most days, ascending where the wall happens twice, and descending where it does not exist.
    """
    if zone.key == "UTC":
        return wall, wall
    naive = naive_of(_in_range(wall))
    before, after = zone.utcoffset(naive), zone.utcoffset(naive.replace(fold=1))
    assert before is not None and after is not None
    first = wall - before // MICROSECOND
    return first, first if before == after else wall - after // MICROSECOND


def clock_change(early: int, late: int, zone: ZoneInfo) -> int:
    """The instant at which the offset changes, given one instant on each side of it."""
    offset = to_wall(early, zone) - early
    seconds = range(early - early % SECOND, late + SECOND, SECOND)
    return seconds[bisect_left(seconds, True, key=lambda instant: to_wall(instant, zone) - instant != offset)]


def to_instant(wall: int, zone: ZoneInfo) -> int:
    """The first pass of a wall that happens twice; the end of the gap for one that does not exist."""
    first, second = readings(wall, zone)
    return first if first <= second else clock_change(second, first, zone)

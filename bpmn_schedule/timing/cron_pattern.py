"""Finding the next local time that a cron expression matches.

We pick the day, because croniter misreads several day forms of Quartz and Spring; croniter picks the hour and minute.
"""

from bisect import bisect_left
from datetime import datetime, timedelta
from functools import lru_cache
from threading import Lock
from typing import TYPE_CHECKING

from bpmn_schedule.timing.cron_syntax import CronFields
from bpmn_schedule.timing.instants import DAY_SECONDS, LAST_DAY, date_of, month_span, weekday_of

if TYPE_CHECKING:
    from croniter import croniter

_DAY_MINUTES = 1440
_LONGEST_GAP_YEARS = 40
_SOME_MIDNIGHT = datetime(2001, 1, 2)


class CronPattern:
    """A wall pattern. What it remembers is bounded: 28 shapes of month, and the minutes of one day."""

    def __init__(self, fields: CronFields) -> None:
        self._fields = fields
        self._minutes = _minute_finder(fields.hours, fields.minutes)
        self._opening = fields.hours[0] * 3600 + fields.minutes[0] * 60 + fields.seconds[0]
        self._days_by_shape: dict[tuple[int, int], tuple[int, ...]] = {}

    def __call__(self, wall: int) -> int | None:
        today, second = divmod(wall, DAY_SECONDS)
        day = self._day_from(today)
        if day == today:
            match = self._second_from(second)
            if match is not None:
                return day * DAY_SECONDS + match
            day = self._day_from(today + 1)
        return None if day is None else day * DAY_SECONDS + self._opening

    def _second_from(self, second_of_day: int) -> int | None:
        seconds = self._fields.seconds
        minute, second = divmod(second_of_day, 60)
        if second > seconds[-1]:
            minute, second = minute + 1, 0
        match = self._minutes.at_or_after(minute)
        if match >= _DAY_MINUTES:
            return None
        return match * 60 + seconds[bisect_left(seconds, second) if match == minute else 0]

    def _day_from(self, day: int) -> int | None:
        if day > LAST_DAY:
            return None
        start = date_of(day)
        months, years = self._fields.months, self._fields.years
        for year in years or range(start.year, min(start.year + _LONGEST_GAP_YEARS, 9999) + 1):
            if year < start.year:
                continue
            for month in months[bisect_left(months, start.month) :] if year == start.year else months:
                first, length = _month_span(year * 12 + month - 1)
                offsets = self._days_of(weekday_of(first), length)
                index = bisect_left(offsets, day - first)
                if index < len(offsets):
                    return first + offsets[index]
        return None

    def _days_of(self, first_weekday: int, length: int) -> tuple[int, ...]:
        """The matching days, counted from 0, of any month of this shape."""
        days = self._days_by_shape.get((first_weekday, length))
        if days is None:
            fields = self._fields
            by_number = {day for rule in fields.month_days for day in rule.offsets(first_weekday, length)}
            by_weekday = {day for rule in fields.weekdays for day in rule.offsets(first_weekday, length)}
            days = tuple(sorted(by_number | by_weekday if fields.either_day else by_number & by_weekday))
            self._days_by_shape[first_weekday, length] = days
        return days


class _MinuteFinder:
    """croniter's answers for one set of hours and minutes. They are the same every day, so each is asked for once."""

    def __init__(self, hours: tuple[int, ...], minutes: tuple[int, ...]) -> None:
        self._expression = f"{','.join(map(str, minutes))} {','.join(map(str, hours))} * * *"
        self._answers: dict[int, int] = {}
        self._cursor: croniter | None = None
        self._lock = Lock()

    def at_or_after(self, minute: int) -> int:
        """The first matching minute, counted from midnight; a day's length or more if it is tomorrow's."""
        answer = self._answers.get(minute)
        if answer is None:
            with self._lock:
                if self._cursor is None:
                    from croniter import croniter

                    self._cursor = croniter(self._expression, _SOME_MIDNIGHT)
                match = self._cursor.get_next(datetime, _SOME_MIDNIGHT + timedelta(minutes=minute, seconds=-1))
            answer = self._answers[minute] = (match - _SOME_MIDNIGHT) // timedelta(minutes=1)
        return answer


_month_span = lru_cache(maxsize=1024)(month_span)
_minute_finder = lru_cache(maxsize=256)(_MinuteFinder)
cron_pattern = lru_cache(maxsize=1024)(CronPattern)

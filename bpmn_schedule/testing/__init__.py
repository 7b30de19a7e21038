"""For tests that move the clock instead of waiting."""

from datetime import date, datetime, timedelta

from bpmn_schedule.timing import moment, read_duration, read_time, read_zone

__all__ = ["ManualClock"]


class ManualClock:
    """A clock that stands still until it is moved. A time without an offset is UTC."""

    def __init__(self, start: datetime | date | str) -> None:
        self.set(start)

    def now(self) -> datetime:
        return self._now

    def set(self, time: datetime | date | str) -> None:
        self._now = moment(read_time(time, read_zone(None), "moment"))

    def advance(self, by: timedelta | str) -> datetime:
        self._now += read_duration(by, "duration")
        return self._now

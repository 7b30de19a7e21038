"""Where a schedule stands after its timing is changed."""

from bpmn_schedule.model.schedule import COMPLETED, ScheduleRecord, shape_of
from bpmn_schedule.timing import Position, Series, Timing
from bpmn_schedule.timing.instants import LAST

_BOUNDS = {"repeat_count", "end_time", "calendar", "roll", "duration"}
_STARTS = {"kind", "start_time", "start_offset"}


def retime(record: ScheduleRecord, old: Timing | None, new: Timing, series: Series, now: int) -> bool:
    """Move a record onto a new timing. Returns whether it starts afresh, which re-arms a one-off.

    A new count, end or calendar leaves the next time where it is. A new interval or time of day applies as if the
    schedule had been created with it, but fires nothing for the past. Anything else begins from now.
    """
    before, after = old.definition() if old else {}, new.definition()
    changed = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
    used = record.fired if record.remaining is None else before.get("repeat_count", 1) - record.remaining
    afresh = False
    if changed <= _BOUNDS:
        record.position = _carried_over(record, new, series, now)
    elif new.kind == "simple" and not series.one_off and not changed & _STARTS:
        position = series.first(record.created_at)
        record.position = position if (position.time or 0) >= now else _next_from(series, position, now + 1)
    else:
        record.position, afresh = series.first(now), True
        used = 0 if series.one_off or record.state == COMPLETED or "kind" in changed else used
    record.remaining = None if series.count is None else max(0, series.count - used)
    if series.follows_outcome and record.time is None and record.mark != record.nominal:
        record.remaining = 0
    record.shape, record.chosen_time = shape_of(series), None
    return afresh


def _carried_over(record: ScheduleRecord, timing: Timing, series: Series, now: int) -> Position:
    position = record.position
    if series.follows_outcome or (timing.calendar and position.time is not None):
        position = series.replan(position)
    elif position.time is None:
        position = _next_from(series, position, now + 1)
    elif position.time > now:
        position = _next_from(series, position, min(position.time, max(position.nominal, now)))
    # The time since a count ran out is a pause, not an outage.
    return series.resume(position, now, now) if record.state == COMPLETED else position


def _next_from(series: Series, position: Position, start: int) -> Position:
    return next(series.between(position, start, LAST), position._replace(time=None))

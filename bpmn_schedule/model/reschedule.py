"""Where a schedule stands after its timing is changed. No occurrence that has fired fires again."""

from datetime import time as clock

from bpmn_schedule.model import hopex_edit
from bpmn_schedule.model.recount import is_counted, is_on_grid, recount
from bpmn_schedule.model.schedule import ONE_OFF, RECURRING, ScheduleRecord, ScheduleState, shape_of
from bpmn_schedule.timing import Position, Series, Simple, Timing, read_time
from bpmn_schedule.timing.calendars.business_interval import BusinessSeries
from bpmn_schedule.timing.instants import DAY, LAST, since_midnight, to_instant, to_wall

RULES = ("cron", "recurrence", "hopex")
_BOUNDS = {"repeat_count", "end_time", "if_past", "on_pause"}
_DAYS = {"calendar", "roll"}
_PERIOD = {"period", "first_month"}
_CLOCK = {"at", "timezone"}
# The fields that change a series of each kind without starting another.
_ADJUSTABLE = {"simple": {"repeat_interval"}, "business_day": {"n"}, "fixed_delay": {"duration"}}


def retime(
    record: ScheduleRecord, old: Timing | None, new: Timing, series: Series, now: int, *, restart: bool = False
) -> bool:
    """Move a record onto a new timing. Returns whether it has a new start, which re-arms a one-off.

    With `restart`, a start that counts from now is a new one even if it reads as before.
    """
    before, after = old.definition() if old else {}, new.definition()
    changed = {name for name, _ in before.items() ^ after.items()}
    moved = changed - _BOUNDS - _DAYS
    pending = record.position if record.time is not None and not _is_spent(record) else None
    if old is None and pending and _is_overdue_on(series, pending, now):
        anew = restarted = False
    elif "xml" in moved and (edited := hopex_edit.edited(record, old, new, series, now)):
        record.position, anew, restarted = edited, False, series.one_off
    elif old is None or restart or moved - _CLOCK - _ADJUSTABLE.get(new.kind, set()):
        anew = series.one_off or _is_spent(record) or (old is not None and "kind" in changed)
        # Another kind of period has not fired yet, though it may begin with one that has.
        fresh = not moved.isdisjoint(_PERIOD)
        record.position = series.first(now) if fresh else _from_new_start(record, new, series, now, anew=anew)
        restarted = True
    elif is_counted(old) or is_counted(new):
        record.position, anew, restarted = _recounted(record, old, new, series, changed, now), False, False
    elif series.one_off and record.shape == ONE_OFF and moved & _CLOCK:
        anew = restarted = _move_one_off(record, old, new, series, now)
    else:
        record.position, anew, restarted = _adjusted(record, old, new, series, changed, now), False, False
    if pending and moved and "start_time" not in moved and record.shape == RECURRING and not series.one_off and old:
        if old.kind == new.kind == "business_day":
            record.position = _keeping_month(pending, record.position, new, now)
        elif old.kind in RULES and new.kind in RULES:
            record.position = _keeping_put_off(pending, record.position, new, series, now)

    if anew or (restarted and after.get("if_past") == "skip"):
        record.uncounted = record.fired - series.passed(record.position)
    if restarted:
        record.chosen_time = None
    record.remaining = None if series.count is None else max(0, series.count - (record.fired - record.uncounted))
    if series.follows_outcome and record.time is None and record.mark != record.nominal:
        record.remaining = 0
    record.shape = shape_of(series)
    return restarted


def take_timing(record: ScheduleRecord, retimed: ScheduleRecord) -> None:
    """Give a record all that `retime` has set on a copy of it."""
    record.time, record.nominal, record.mark, record.anchor = (
        retimed.time,
        retimed.nominal,
        retimed.mark,
        retimed.anchor,
    )
    record.remaining, record.uncounted = retimed.remaining, retimed.uncounted
    record.shape, record.chosen_time = retimed.shape, retimed.chosen_time


def _is_spent(record: ScheduleRecord) -> bool:
    return record.state == ScheduleState.COMPLETED or record.remaining == 0


def _is_overdue_on(series: Series, position: Position, now: int) -> bool:
    """Whether a timing given in place of an unreadable one has the time that was waiting, and so carries on from it."""
    time = position.time
    return time is not None and time <= now and _next_from(series, position, time)[:2] == position[:2]


def _keeping_put_off(pending: Position, planned: Position, new: Timing, series: Series, now: int) -> Position:
    """An occurrence that only rolling or jitter has kept from firing is still owed under a new rule."""
    if pending.time is None or pending.nominal > now or pending.time > _end_of(new):
        return planned
    if pending.time > now:
        # The new rule may have its own version of it, rolled from the same day.
        rolled = _next_from(series, planned, now + 1)
        if rolled.time is not None and rolled.nominal <= now:
            return rolled
    if planned.time is not None and planned.time <= pending.time:
        return planned
    # The mark passes over the new rule's matches until now. Equal to the nominal time, it would mean something else.
    return Position(pending.time, pending.nominal, max(now, pending.nominal + 1), planned.anchor)


def _keeping_month(pending: Position, planned: Position, new: Timing, now: int) -> Position:
    """A month whose firing only waits out its jitter is not passed over."""
    owed = pending.time is not None and pending.time <= min(now, _end_of(new))
    return pending if owed and planned.nominal > pending.nominal else planned


def _from_new_start(record: ScheduleRecord, timing: Timing, series: Series, now: int, *, anew: bool) -> Position:
    position = series.first(now)
    if series.one_off or series.follows_outcome or not record.fired:
        return position
    if timing.kind != "simple":
        # A rule includes the current second, which may have just fired. Only a start that is made up for stays.
        repeats = position.nominal <= now and position.mark != position.nominal
        return series.advance(position) if repeats else position
    start = series.start(now) if isinstance(series, BusinessSeries) else _start_of(timing, now)
    if not anew and record.fired > record.uncounted and start is not None and start < now:
        # The series is under way, so a start in the past moves its grid and adds no firing.
        grid = series.holding(start) if isinstance(series, BusinessSeries) else position._replace(anchor=start)
        return _next_from(series, grid, now + 1)
    return position


def _recounted(
    record: ScheduleRecord, old: Timing, new: Timing, series: Series, changed: set[str], now: int
) -> Position:
    position = record.position
    if isinstance(old, Simple) and isinstance(new, Simple) and is_on_grid(old, position) and is_on_grid(new, position):
        return _adjusted(record, old.without_start(), new.without_start(), series, changed, now)
    if record.shape == ONE_OFF and record.remaining == 0:
        fired = Position(record.nominal, record.nominal, record.nominal - 1, record.nominal)
        return position if series.one_off else _next_from(series, fired, now + 1)
    position = recount(position, old, new, series, now)
    if position.time is not None and position.time > _end_of(new):
        return position._replace(time=None)
    return series.resume(position, now, now) if record.state == ScheduleState.COMPLETED else position


def _move_one_off(record: ScheduleRecord, old: Timing, new: Timing, series: Series, now: int) -> bool:
    """A new time of day or zone keeps the date. It re-arms one that has fired only if that makes a time to come."""
    if new.kind == "simple":
        anchor = _anchor(record, old, new)
        position = _next_from(series, record.position._replace(anchor=anchor), anchor - 366 * DAY)
        position = position if position.time is not None else series.first(now)
    else:
        position = series.first(record.created_at)
    if record.time is None and (position.anchor == record.anchor or (position.time or 0) <= now):
        return False
    record.position = position._replace(time=max(position.time or 0, now))
    return True


def _adjusted(
    record: ScheduleRecord, old: Timing, new: Timing, series: Series, changed: set[str], now: int
) -> Position:
    position = record.position
    if series.follows_outcome:
        rests = "duration" in changed and position.time is not None and record.fired > record.uncounted
        position = series.after_outcome(position, position.mark) if rests else series.replan(position)
    elif changed <= _BOUNDS | _DAYS:
        position = _within_bounds(position, old, new, series, changed, now)
    elif new.kind == "business_day":
        return _in_unused_month(record, series, now + 1 if "n" in changed or _is_spent(record) else record.created_at)
    elif new.kind == "simple":
        return _on_new_grid(record, old, new, series, changed, now)
    else:
        return _next_from(series, position, now + 1)
    # The time since it ran out is a pause, not an outage.
    return series.resume(position, now, now) if record.state == ScheduleState.COMPLETED else position


def _within_bounds(
    position: Position, old: Timing, new: Timing, series: Series, changed: set[str], now: int
) -> Position:
    if position.time is None:
        return _next_from(series, position, now + 1)
    if changed & _DAYS and (new.calendar or new.kind == "business_day"):
        return series.replan(position)
    if changed & _DAYS and old.calendar:
        if position.mark == position.nominal:
            return position._replace(time=position.nominal)
        return _next_from(series, position, min(position.time, position.nominal))
    return position if position.time <= _end_of(new) else position._replace(time=None)


def _in_unused_month(record: ScheduleRecord, series: Series, earliest: int) -> Position:
    position = series.replan(record.position)
    return position if position.time is None or position.time >= earliest else _next_from(series, position, earliest)


def _on_new_grid(
    record: ScheduleRecord, old: Timing, new: Timing, series: Series, changed: set[str], now: int
) -> Position:
    pending = record.time is not None and not _is_spent(record)
    position = record.position._replace(anchor=_anchor(record, old, new) if changed & _CLOCK else record.anchor)
    if pending and (record.time or 0) <= now:
        # It fell due in a pause, or waits out its jitter.
        return position
    if pending and "repeat_interval" not in changed and "T" not in new.repeat_interval:
        # The occurrence of each day stays that day's: one that has fired is not repeated later on, nor one lost.
        day = to_instant(to_wall(record.nominal, old.zone) // DAY * DAY, new.zone)
        found = series.between(position, min(day, (record.time or day) - 2 * DAY), LAST)
        first = max(day, position.anchor, record.created_at)
        return next((each for each in found if each.nominal >= first), position._replace(time=None))
    return _next_from(series, position, max(now + 1, position.anchor))


def _anchor(record: ScheduleRecord, old: Timing, new: Timing) -> int:
    """The anchor of a Simple timing whose time of day or zone has changed."""
    if new.start_time and (new.at or _start_of(old, record.anchor) == record.anchor):
        return _start_of(new, record.anchor)
    if not new.at:
        return record.anchor
    day = to_wall(record.anchor, old.zone) // DAY * DAY
    return to_instant(day + since_midnight(clock.fromisoformat(new.at)), new.zone)


def _start_of(timing: Timing, now: int) -> int:
    """A Simple timing's start as written, even if it has passed."""
    endless = dict.fromkeys(("end_time", "repeat_count", "calendar", "roll"))
    return timing.replace(**endless, repeat_interval="P1D", if_past="align").series().first(now).anchor


def _end_of(timing: Timing) -> int:
    return read_time(timing.end_time, timing.zone, "end_time", end=True) if timing.end_time else LAST


def _next_from(series: Series, position: Position, start: int) -> Position:
    return next(series.between(position, start, LAST), position._replace(time=None))

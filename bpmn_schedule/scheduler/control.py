"""Pausing, resuming and cancelling schedules."""

from collections.abc import Collection
from copy import copy
from datetime import datetime

from blinker import Signal

from bpmn_schedule.errors import InvalidState
from bpmn_schedule.model.due import plan
from bpmn_schedule.model.firing import FiringRecord
from bpmn_schedule.model.policy import load_policy
from bpmn_schedule.model.schedule import (
    ACTIVE,
    AFTER_OUTCOME,
    CANCELLED,
    COMPLETED,
    PAUSED,
    Schedule,
    ScheduleRecord,
    stored_timing,
)
from bpmn_schedule.scheduler import waiting
from bpmn_schedule.scheduler.ledger import Ledger
from bpmn_schedule.scheduler.recording import Recorder
from bpmn_schedule.scheduler.signals import announce
from bpmn_schedule.storage import firings
from bpmn_schedule.timing import moment


def view(ledger: Ledger, record: ScheduleRecord) -> Schedule:
    return Schedule(copy(record), ledger.core.codec, _unfinished=bool(ledger.unfinished([record])))


def upcoming(ledger: Ledger, record: ScheduleRecord, n: int) -> list[datetime]:
    if record.due is None or not n:
        return []
    times = [record.due]
    if record.remaining != 1 and record.shape != AFTER_OUTCOME:
        series, policy, position = ledger.series_of(record), load_policy(record.policy), record.position
        for _ in range(min(n, record.remaining or n) - 1):
            if (position := series.advance(position)).time is None:
                break
            times.append(position.time + policy.offset(record.id, position.nominal))
    zone = stored_timing(record.timing).zone
    return [moment(time).astimezone(zone) for time in times]


def note(ledger: Ledger, record: ScheduleRecord, what: str, actor: str | None, signal: Signal) -> None:
    ledger.changed(record, what, actor)
    if ledger.tx is not None:
        announce(ledger.tx, signal, lambda: [view(ledger, record)])


def record_due(ledger: Ledger, record: ScheduleRecord) -> None:
    """Record the times that are already due, so that changing the schedule now loses none of them."""
    while ledger.tx is not None and record.due is not None and record.due <= ledger.tx.now:
        ledger.flush()
        before = copy(record)
        recorder = Recorder(ledger.core, ledger.tx, [record])
        recorder.record_due()
        recorder.write()
        if record == before:
            break


def pause(ledger: Ledger, record: ScheduleRecord, actor: str | None) -> None:
    if record.state == PAUSED:
        return
    if record.state == CANCELLED or (record.state == COMPLETED and not ledger.unfinished([record])):
        raise InvalidState(
            f"Schedule {record.key or record.id} is {record.state}, so it cannot be paused.", parameter="schedule"
        )
    record_due(ledger, record)
    record.state, record.paused_at, record.due, record.ended_at = PAUSED, ledger.now, None, None
    if ledger.tx is not None and record.fired:
        waiting.stop(ledger.tx, [record], cancel=False)
    note(ledger, record, "paused", actor, ledger.core.signals.schedule_paused)


def refuse_cancelled(record: ScheduleRecord) -> None:
    if record.state == CANCELLED:
        raise InvalidState(f"Schedule {record.key or record.id} is cancelled. Create a new one.", parameter="schedule")


def resume(ledger: Ledger, record: ScheduleRecord, actor: str | None) -> None:
    refuse_cancelled(record)
    if record.state != PAUSED:
        return
    if record.time is not None and not record.error and not _waits_out_jitter(record, ledger.now):
        record.position = ledger.series_of(record).resume(record.position, record.paused_at or ledger.now, ledger.now)
        if record.time is None:
            record.remaining = 0
    record.state, record.paused_at = ACTIVE, None
    if not record.error:
        plan(record, load_policy(record.policy), ledger.now)
    note(ledger, record, "resumed", actor, ledger.core.signals.schedule_resumed)
    if ledger.tx is not None:
        firings.hold(ledger.tx, [record.id], paused=False)
        announce_if_completed(ledger, record)


def _waits_out_jitter(record: ScheduleRecord, now: int) -> bool:
    """An occurrence from before the pause that is still not due has lost nothing by it."""
    delay = load_policy(record.policy).offset(record.id, record.nominal)
    return record.time is not None and record.time <= (record.paused_at or now) and record.time + delay > now


def announce_if_completed(ledger: Ledger, record: ScheduleRecord) -> None:
    if ledger.tx is not None and record.state == COMPLETED and not ledger.unfinished([record]):
        announce(ledger.tx, ledger.core.signals.schedule_completed, lambda: [view(ledger, record)])


def unpark(ledger: Ledger, record: ScheduleRecord, actor: str | None) -> None:
    if record.error:
        ledger.series_of(record)
        plan(record, load_policy(record.policy), ledger.now)
        record.error = None
        note(ledger, record, "repaired", actor, ledger.core.signals.schedule_changed)


def cancel(ledger: Ledger, records: Collection[ScheduleRecord], actor: str | None) -> None:
    unfinished = ledger.unfinished(records)
    live = [record for record in records if record.state in (ACTIVE, PAUSED) or record.id in unfinished]
    for record in live:
        record.state, record.due, record.ended_at, record.error = CANCELLED, None, ledger.now, None
        note(ledger, record, "cancelled", actor, ledger.core.signals.schedule_cancelled)
    for record in records:
        if record.state == COMPLETED and record.calendar and record.remaining != 0:
            # Or an edit of its calendar could bring it back.
            record.remaining = 0
            ledger.changed(record)
    if ledger.tx is not None and (fired := [record for record in live if record.fired]):
        waiting.stop(ledger.tx, fired, cancel=True)


def retire(ledger: Ledger, record: ScheduleRecord, actor: str | None) -> bool:
    """Give up a schedule's times to come, but none of its firings. Returns whether it had any such times."""
    assert ledger.tx is not None
    record_due(ledger, record)
    had_times = record.state in (ACTIVE, PAUSED) and record.remaining != 0
    if not (record.last_firing and firings.unfinished_schedules(ledger.tx, {record.id: record.last_firing})):
        cancel(ledger, [record], actor)
    elif record.state != CANCELLED and record.remaining != 0:
        record.time, record.remaining, record.due, record.error = None, 0, None, None
        if record.state == ACTIVE:
            record.state, record.ended_at = COMPLETED, ledger.now
        note(ledger, record, "ended, but for its queued starts", actor, ledger.core.signals.schedule_changed)
    return had_times


def follow_outcome(ledger: Ledger, firing: FiringRecord) -> None:
    """A fixed delay counts from the end of the firing that it was waiting for."""
    record = ledger.records.get(firing.schedule_id or "")
    if not record or record.shape != AFTER_OUTCOME or record.time is not None or record.nominal != firing.nominal:
        return
    if record.state in (ACTIVE, PAUSED) and record.chosen_time is None:
        record.position = ledger.series_of(record).after_outcome(record.position, ledger.now)
        record.remaining = 0 if record.time is None else None
        firing.is_last = record.time is None
        plan(record, load_policy(record.policy), ledger.now)
        ledger.changed(record)

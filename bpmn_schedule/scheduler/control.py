"""Pausing, resuming and cancelling schedules, and what that does to their waiting firings."""

from collections.abc import Collection, Sequence
from copy import copy
from datetime import datetime

from blinker import Signal

from bpmn_schedule.errors import InvalidState
from bpmn_schedule.model import lanes
from bpmn_schedule.model.action import START
from bpmn_schedule.model.due import plan
from bpmn_schedule.model.firing import CANCELLED as FIRING_CANCELLED
from bpmn_schedule.model.firing import WAITING, FiringRecord
from bpmn_schedule.model.instance import OPEN, InstanceRecord, next_for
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
from bpmn_schedule.scheduler.ledger import Ledger
from bpmn_schedule.scheduler.recording import Recorder
from bpmn_schedule.scheduler.signals import announce
from bpmn_schedule.storage import firings, instances
from bpmn_schedule.storage.transaction import Transaction
from bpmn_schedule.timing import moment


def view(ledger: Ledger, record: ScheduleRecord) -> Schedule:
    return Schedule(copy(record), ledger.core.codec, unfinished=bool(ledger.unfinished([record])))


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
        _stop_waiting(ledger.tx, [record], cancel=False)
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
    if ledger.tx is not None and (fired := [record for record in live if record.fired]):
        _stop_waiting(ledger.tx, fired, cancel=True)


def _stop_waiting(tx: Transaction, records: Collection[ScheduleRecord], *, cancel: bool) -> None:
    ids = [record.id for record in records]
    recipients = instances.fetch(tx, {r.recipient for r in records if r.recipient and r.kind != START}, lock=True)
    if any(record.kind == START for record in records):
        for start in firings.fetch(tx, instances.idle_slot_holders(tx, ids), lock=True):
            if start.state == WAITING:
                give_up_slot(tx, start)
    if cancel:
        firings.cancel_waiting(tx, ids)
    else:
        firings.hold(tx, ids, paused=True)
    wake_instances(tx, recipients.values())


def give_up_slot(tx: Transaction, start: FiringRecord) -> None:
    """Free the slot that a start kept when its worker died. It will have to be admitted again."""
    instances.drop_slots(tx, [str(start.instance_id)])
    start.lane = lanes.lane(lanes.read_lane(start.lane).priority, lanes.route(START, start.target))
    firings.save(tx, [start])


def wake_instances(tx: Transaction, records: Collection[InstanceRecord]) -> None:
    """Return to its lane the firing that each of these locked instances can take next."""
    idle = {record.id: record for record in records if record.state in OPEN and not record.busy_with}
    heads = (next_for(idle[id], mailbox) for id, mailbox in firings.mailboxes(tx, idle).items())
    firings.unpark(tx, [head.id for head in heads if head and head.parked])


def withdraw_waiting(ledger: Ledger, record: ScheduleRecord) -> None:
    if ledger.tx is not None and record.fired:
        for firing in reversed(firings.lock_waiting(ledger.tx, record.id)):
            withdraw(ledger, firing)


def withdraw(ledger: Ledger, firing: FiringRecord) -> None:
    """Cancel one waiting or failed firing, and close the gap in its schedule's chain."""
    tx = ledger.tx
    assert tx is not None
    firings.relink_followers(tx, firing)
    record = ledger.records.get(firing.schedule_id or "")
    if record and record.last_firing == firing.id:
        record.last_firing = firing.blocker
        ledger.changed(record)
    cancel_firings(tx, [firing])
    if firing.kind == START and firing.instance_id:
        instances.drop_slots(tx, [firing.instance_id])


def cancel_firings(tx: Transaction, records: Sequence[FiringRecord]) -> None:
    for firing in records:
        firing.state, firing.ended_at, firing.blocker, firing.retry_at = FIRING_CANCELLED, tx.now, None, None
    firings.save(tx, records)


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

"""What an operator can do about a firing that waits or has failed."""

from bpmn_schedule.errors import InvalidState
from bpmn_schedule.model.action import CONTINUE, START
from bpmn_schedule.model.firing import FAILED, WAITING, FiringRecord
from bpmn_schedule.model.schedule import PAUSED
from bpmn_schedule.scheduler import control, waiting
from bpmn_schedule.scheduler.ledger import Ledger
from bpmn_schedule.scheduler.queue import find
from bpmn_schedule.storage import firings, instances


def lock_for_operator(ledger: Ledger, id: str, verb: str) -> FiringRecord:
    tx = ledger.tx
    assert tx is not None
    seen = find(tx, id)
    ledger.load([seen.schedule_id])
    if seen.instance_id:
        ledger.instance(seen.instance_id)
    record = find(tx, id, lock=True)
    if record.state not in (WAITING, FAILED):
        raise InvalidState(
            f"Firing {id} is {record.state}. Only a waiting or failed one can be {verb}.", parameter="firing"
        )
    return record


def retry(ledger: Ledger, record: FiringRecord) -> None:
    """A failed firing gets a full set of attempts again; one that backs off is tried at once."""
    assert ledger.tx is not None
    if record.state == FAILED:
        record.failures = record.interruptions = 0
        schedule = None if record.parent_id else ledger.records.get(record.schedule_id or "")
        record.paused = bool(schedule and schedule.state == PAUSED)
    record.state, record.ended_at, record.retry_at, record.parked = WAITING, None, None, False
    firings.save(ledger.tx, [record])
    ledger.core.wake(ledger.tx)


def discard(ledger: Ledger, record: FiringRecord) -> None:
    tx = ledger.tx
    assert tx is not None
    if record.kind == CONTINUE:
        problem = f"Firing {record.id} is instance {record.instance_id}'s own next step. Cancel the instance instead."
        raise InvalidState(problem, parameter="firing")
    was_waiting = record.state == WAITING
    waiting.withdraw(ledger, record)
    control.follow_outcome(ledger, record)
    if was_waiting and not record.parent_id and (schedule := ledger.records.get(record.schedule_id or "")):
        control.announce_if_completed(ledger, schedule)
    if record.kind != START and record.instance_id and (instance := ledger.instance(record.instance_id)):
        if instance.state == "failed" and instance.error == record.error:
            instance.state, instance.error = "running", None
            instances.save(tx, [instance])
        waiting.wake_instances(tx, [instance])
    ledger.core.wake(tx)

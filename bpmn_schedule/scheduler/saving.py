"""What follows when instances are saved or end, and when something is posted to them."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from bpmn_schedule.errors import InvalidState, NotFound, quote
from bpmn_schedule.model import lanes
from bpmn_schedule.model.action import EVENT
from bpmn_schedule.model.firing import FiringRecord
from bpmn_schedule.model.ids import new_id
from bpmn_schedule.model.instance import OPEN, STARTING, Catch, InstanceRecord, dump_catches
from bpmn_schedule.scheduler import control, waiting
from bpmn_schedule.scheduler.broadcast import EVERY_EVENT, Broadcaster
from bpmn_schedule.scheduler.core import Core
from bpmn_schedule.scheduler.ledger import Ledger
from bpmn_schedule.scheduler.recording import announce_states
from bpmn_schedule.scheduler.signals import announce
from bpmn_schedule.storage import firings, instances, schedules
from bpmn_schedule.storage.transaction import Transaction


def lock_before_ending(ledger: Ledger, ids: Collection[str]) -> None:
    """Schedules are locked before instances, so those that will be cancelled are taken first."""
    if ids and ledger.tx is not None:
        ledger.adopt(schedules.lock_owned(ledger.tx, ids))


def cancel_owned(ledger: Ledger, ids: Collection[str]) -> None:
    """Cancel the schedules of instances that have ended."""
    if ids and ledger.tx is not None:
        ledger.flush()
        control.cancel(ledger, ledger.adopt(schedules.lock_owned(ledger.tx, ids)), "the end of its instance")


def _as_indexed(record: InstanceRecord) -> InstanceRecord:
    """An open instance whose host does not say what it waits for may be waiting for any event."""
    if record.catches is None and record.state in OPEN:
        return replace(record, catches=dump_catches([Catch(EVENT, EVERY_EVENT)]))
    return record


def save_instances(ledger: Ledger, saves: Sequence[tuple[InstanceRecord, InstanceRecord]]) -> None:
    """Write locked instances, each given with its former self. One that ends frees its slot and takes its schedules."""
    core, tx = ledger.core, ledger.tx
    assert tx is not None
    ended = [new for new, _ in saves if new.state not in OPEN]
    for record in ended:
        record.ended_at, record.catches = tx.now, None
    instances.save(tx, [new for new, _ in saves])
    instances.save_waits(tx, [(_as_indexed(new), _as_indexed(old).catches) for new, old in saves])
    waiting.wake_instances(tx, [new for new, _ in saves])
    if ended:
        ids = [record.id for record in ended]
        cancel_owned(ledger, ids)
        unheard = [firing for mailbox in firings.mailboxes(tx, ids, lock=True).values() for firing in mailbox]
        waiting.cancel_firings(tx, unheard)
        firings.release_followers(tx, [record.firing_id for record in ended if record.firing_id and record.schedule_id])
    core.wake(tx)

    signals = core.signals
    announce(tx, signals.instance_started, lambda: [core.instance(new) for new, old in saves if old.state == STARTING])
    announce(
        tx, signals.instance_failed, lambda: [core.instance(new) for new, old in saves if new.error and not old.error]
    )
    announce(tx, signals.instance_ended, lambda: map(core.instance, ended))


def find_instance(tx: Transaction, id: str, *, lock: bool = False) -> InstanceRecord:
    record = instances.fetch(tx, [id], lock=lock).get(id)
    if record is None or record.state == STARTING:
        raise NotFound(
            f"No instance has the id {quote(id)}. Check it against the list of instances.", parameter="instance"
        )
    return record


def lock_open_instance(tx: Transaction, id: str) -> InstanceRecord:
    record = find_instance(tx, id, lock=True)
    if record.state not in OPEN:
        raise InvalidState(f"Instance {id} is {record.state}, so nothing more can happen to it.", parameter="instance")
    return record


def lock_recipient(core: Core, tx: Transaction, id: str) -> InstanceRecord:
    """Lock an open instance to post to it. What fell due for it is recorded first, or with no worker running, the
    letter would beat a timer that has long run out.
    """
    due = schedules.lock_due_for(tx, id)
    instance = lock_open_instance(tx, id)
    if due:
        ledger = Ledger(core, tx.now, tx)
        for record in ledger.adopt(due):
            control.record_due(ledger, record)
    return instance


def letter(now: int, kind: str, target: str, data: str | None, to: InstanceRecord | None) -> FiringRecord:
    """A firing that no schedule made, for one instance or for all."""
    route = lanes.route(lanes.INSTANCE, to.process) if to else lanes.ANY
    return FiringRecord(
        new_id(now), None, kind, target, now, lanes.lane(0, route), instance_id=to.id if to else None, data=data
    )


def post(core: Core, tx: Transaction, letters: Sequence[tuple[FiringRecord, str | None]]) -> None:
    """Store letters, each given with the instance that sent it, which does not hear its own event."""
    if events := [(firing, sender) for firing, sender in letters if firing.kind == EVENT]:
        broadcaster = Broadcaster(core, tx, {firing.target for firing, _ in events})
        for firing, sender in events:
            broadcaster.send(firing, firing.data, sender)
        broadcaster.write()
    records = [firing for firing, _ in letters]
    firings.insert(tx, records)
    announce_states(core, tx, records)
    core.wake(tx)

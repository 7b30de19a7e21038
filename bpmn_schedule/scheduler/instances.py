"""How a host tells the scheduler about its instances, and how anyone reads them or sends them events."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from bpmn_schedule.model.action import ALL, EVENT, Event
from bpmn_schedule.model.firing import Firing
from bpmn_schedule.model.instance import OPEN, STARTING, Catch, Instance, InstanceRecord, InstanceState, dump_catches
from bpmn_schedule.model.values import read_name, read_optional_name
from bpmn_schedule.scheduler import queue, saving
from bpmn_schedule.scheduler.admission import require_slot
from bpmn_schedule.scheduler.core import Core
from bpmn_schedule.scheduler.ledger import Ledger
from bpmn_schedule.scheduler.paging import paged
from bpmn_schedule.storage import firings, instances, listings
from bpmn_schedule.storage.database import Joinable
from bpmn_schedule.storage.transaction import Transaction
from bpmn_schedule.timing.values import read_choice

_STATES = [state.value for state in InstanceState]


class Instances:
    def __init__(self, core: Core) -> None:
        self._core = core

    def get(self, id: str, *, connection: "Joinable | None" = None) -> Instance:
        id = read_name(id, "instance")
        return self._core.instance(self._core.database.read(lambda tx: saving.find_instance(tx, id), connection))

    def list(
        self,
        *,
        process: str | None = None,
        state: str | None = None,
        limit: int | None = None,
        after: str | None = None,
        newest_first: bool = False,
    ) -> Iterator[Instance]:
        process, state = read_optional_name(process, "process"), state and read_choice(state, "state", _STATES)

        def fetch(tx: Transaction, page: listings.Page) -> list[InstanceRecord]:
            return listings.instance_page(tx, page, process=process, state=state or None)

        return map(self._core.instance, paged(self._core.database, fetch, limit, after, newest_first))

    def admit(self, id: str, process: str, *, connection: "Joinable | None" = None) -> None:
        """Take a slot for an instance that the host starts by itself, or raise LimitReached."""
        id, process = read_name(id, "instance"), read_name(process, "process")

        def work(tx: Transaction) -> None:
            if not instances.fetch(tx, [id], lock=True):
                require_slot(tx, process)
                self._report(tx, id, process, None, "running")

        self._core.database.write(work, connection)

    def report(
        self,
        id: str,
        process: str,
        *,
        catches: Iterable[Catch] | None = None,
        state: str = "running",
        connection: "Joinable | None" = None,
    ) -> None:
        """Say that an instance exists, what it waits for, or that it has ended. Repeating a report is harmless.

        An instance first heard of here takes a slot even beyond the limit, since it is already running.
        """
        id, process = read_name(id, "instance"), read_name(process, "process")
        state, waits = read_choice(state, "state", _STATES), None if catches is None else dump_catches(catches)
        self._core.database.write(lambda tx: self._report(tx, id, process, waits, state), connection)

    def end(self, id: str, state: str = "completed", *, connection: "Joinable | None" = None) -> Instance:
        """Free an instance's slot, and cancel its schedules and undelivered events. Ending it again is no error."""
        id, state = read_name(id, "instance"), read_choice(state, "state", ("completed", "cancelled"))

        def work(tx: Transaction) -> InstanceRecord:
            return self._report(tx, id, saving.find_instance(tx, id).process, None, state)

        return self._core.instance(self._core.database.write(work, connection))

    def _report(self, tx: Transaction, id: str, process: str, catches: str | None, state: str) -> InstanceRecord:
        tx.require_fresh_reads()
        ledger = Ledger(self._core, tx.now, tx)
        saving.lock_before_ending(ledger, [] if state in OPEN else [id])
        if (old := ledger.instance(id)) is None:
            instances.insert_if_absent(tx, InstanceRecord(id, process, STARTING, tx.now))
            old = instances.fetch(tx, [id], lock=True)[id]
        new = replace(old, state=state, catches=old.catches if catches is None else catches)
        if old.ended_at is not None or new == old:
            return old
        saving.save_instances(ledger, [(new, old)])
        ledger.flush()
        return new

    def retry(self, id: str, *, connection: "Joinable | None" = None) -> None:
        """Have the step at which an instance failed tried again at once."""
        id = read_name(id, "instance")

        def work(tx: Transaction) -> None:
            saving.lock_open_instance(tx, id)
            for record in firings.lock_failed_for(tx, id):
                queue.retry(Ledger(self._core, tx.now, tx), record)

        self._core.database.write(work, connection)

    def send(self, event: str, payload: Any = None, *, to: str = ALL, connection: "Joinable | None" = None) -> Firing:
        """Store an event for a worker to deliver, as a schedule's firing would."""
        name, recipient, _ = Event(event, payload, to).parts()
        data = self._core.codec.encode(payload, "payload")

        def work(tx: Transaction) -> Firing:
            letter = saving.letter(
                tx.now, EVENT, name, data, saving.lock_open_instance(tx, recipient) if recipient else None
            )
            saving.post(self._core, tx, [(letter, None)])
            return Firing(letter, self._core.codec, data)

        return self._core.database.write(work, connection)

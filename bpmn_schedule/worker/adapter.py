"""The protocol between a worker and whatever runs process instances."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

from bpmn_schedule.errors import InvalidState, UnknownProcess, quote
from bpmn_schedule.model.firing import CANCELLED
from bpmn_schedule.model.instance import Catch, InstanceRecord, InstanceState, dump_catches
from bpmn_schedule.model.values import read_name
from bpmn_schedule.scheduler.core import Core
from bpmn_schedule.storage.database import Joinable
from bpmn_schedule.storage.transaction import Transaction
from bpmn_schedule.worker.active import ActiveFiring
from bpmn_schedule.worker.job import Job, Outcome
from bpmn_schedule.worker.settle import settle


class LeaseLost(InvalidState):
    """The firing is no longer this worker's. Let this error roll the transaction back."""


class Step:
    """One start or one delivery, handed to a host. No other step of the same instance runs meanwhile.

    `instance` is the scheduler's record of the instance. For a start it bears a fresh id, the same at every attempt.
    It is None only for an event for all that is offered to a host which does not report its waits.
    """

    def __init__(self, core: Core, job: Job, firing: ActiveFiring, wait_for: Callable[[Awaitable[Any]], Any]) -> None:
        self._core, self._job = core, job
        # Runs a coroutine on the worker's event loop, and returns its result.
        self.wait_for = wait_for
        self.firing, self.instance = firing, job.instance
        self.committed = False

    @property
    def start_event(self) -> str | None:
        """For a start, the element to begin at; None is the plain start."""
        return self._job.firing.recipient

    def save(
        self,
        *,
        id: str | None = None,
        state: str = "running",
        catches: Iterable[Catch] | None = None,
        unfinished: bool = False,
        version: int | None = None,
        program: str | None = None,
        snapshot: bytes | None = None,
    ) -> None:
        """Say how the step leaves the instance. It is written with the firing's outcome.

        `id` replaces the id of an instance being started. With `unfinished`, a step of kind `continue` follows.
        `program` and `snapshot` are the host's own, kept for it and handed back in `instance`.
        """
        assert self.instance is not None
        effects = self.firing.effects()
        effects.unfinished = unfinished
        effects.instance = replace(
            self.instance,
            id=self.instance.id if id is None else read_name(id, "instance"),
            state=InstanceState(state).value,
            catches=None if catches is None else dump_catches(catches),
            version=version,
            program=program,
            snapshot=snapshot,
        )

    def commit(self, connection: Joinable) -> None:
        """Mark the firing done inside the host's own transaction, so that its effect there happens exactly once."""
        done = replace(self._job, outcome=Outcome.DONE)

        def work(tx: Transaction) -> None:
            tx.require_fresh_reads()
            if [record.state for record in settle(self._core, tx, [done])] in ([], [CANCELLED]):
                raise LeaseLost(f"Firing {self.firing.id} was cancelled, or taken over by another worker.")

        self._core.database.write(work, connection)
        self.committed = True


class HostAdapter(ABC):
    """Implement `start` and `deliver`; the rest has defaults. Steps run in the worker's threads, several at once.

    An error from either is retried with back-off, and a start that waits for its retry holds no slot.
    """

    @abstractmethod
    def start(self, step: Step) -> None:
        """Start an instance of `step.firing.target` with the variables `step.firing.data`."""

    @abstractmethod
    def deliver(self, step: Step) -> bool:
        """Give the event `step.firing.target` to `step.instance`. Return False if it is not waiting for it."""

    def known(self, tx: Transaction, processes: Collection[str], /) -> Collection[str]:
        """Which of these processes exist. The starts of the others wait. `tx.connection` is there to ask with."""
        return processes

    def runnable(self, tx: Transaction, processes: Collection[str], /) -> Collection[str]:
        """Which of these processes this worker should take on; the rest are left to other workers."""
        return processes

    def offers(self) -> Collection[str]:
        """What this host has that other workers' hosts may lack. It is announced with the worker."""
        return ()

    def ended(self, ids: Collection[str], /) -> Collection[str]:
        """Which of these instances have ended or are gone. Asked now and then, in case an end was never reported."""
        return ()

    def check_start(self, tx: Transaction, process: str, start_event: str | None, /) -> None:
        """Refuse a schedule for a start that cannot work."""
        if process not in self.known(tx, [process]):
            raise UnknownProcess(
                f"process {quote(process)} is not known to the host. Deploy it first.", parameter="process"
            )

    def correlates(self, tx: Transaction, program: str | None, correlation: str, event: str, payload: Any, /) -> bool:
        """Whether an event for all may be meant for a catch that was reported with this `detail`."""
        return True

    def data(self, instance: InstanceRecord, /) -> dict[str, Any]:
        """An instance's variables, for showing."""
        return {}

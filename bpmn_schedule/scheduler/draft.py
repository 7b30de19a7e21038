"""Schedule operations of a running step: answered at once, and stored with its outcome or not at all."""

from collections.abc import Callable
from typing import TypeVar

from bpmn_schedule.errors import ScheduleError, invalid
from bpmn_schedule.model.schedule import ACTIVE, COMPLETED, Schedule
from bpmn_schedule.scheduler.commands import Commands
from bpmn_schedule.scheduler.core import Core
from bpmn_schedule.scheduler.ledger import Ledger
from bpmn_schedule.scheduler.request import Caller, Request
from bpmn_schedule.storage.database import Joinable
from bpmn_schedule.storage.dialects import is_outage
from bpmn_schedule.storage.transaction import Transaction

_T = TypeVar("_T")


class Outdated(Exception):
    """An answer that a step relied on no longer holds, so the step must run again."""


class Draft(Commands):
    """Each operation is rehearsed in memory, where the step sees its own changes. `replay` then does it for real."""

    def __init__(self, core: Core, caller: Caller, now: int) -> None:
        self.core, self.caller, self.now = core, caller, now
        self.rehearsal = Ledger(core, now, None, self.read)
        self.met_outage = False
        self._answers: list[tuple[Callable[[Ledger], object], object]] = []

    def read(self, query: Callable[[Transaction], _T]) -> _T:
        try:
            return self.core.database.read(query)
        except Exception as error:
            self.met_outage |= is_outage(error)
            raise

    def _apply(self, work: Callable[[Ledger], _T], connection: "Joinable | None", *, writes: bool = True) -> _T:
        if connection is not None:
            raise invalid("connection", connection, "cannot be used here: these changes commit with the firing.")
        try:
            result = work(self.rehearsal)
        except ScheduleError as error:
            self._answers.append((work, error.code))
            raise
        self._answers.append((work, _gist(result)))
        return result

    def _create_all(self, requests: list[Request], caller: Caller, ledger: Ledger) -> list[Schedule | None]:
        # The step may catch the error and go on, so no rollback would undo the entries before the bad one.
        super()._create_all(requests, caller, ledger.trial([request.key for request in requests if request.key]))
        return super()._create_all(requests, caller, ledger)

    def _consult(self, question: Callable[[Ledger], _T]) -> _T:
        return question(self.rehearsal)

    def replay(self, ledger: Ledger) -> None:
        """Repeat the operations on locked rows, at the step's own time so that they plan the same firings."""
        settling = ledger.now
        ledger.now = self.now
        try:
            for work, answer in self._answers:
                try:
                    now = _gist(work(ledger))
                except ScheduleError as error:
                    now = error.code
                if now != answer:
                    raise Outdated
        finally:
            ledger.now = settling


def _gist(result: object) -> object:
    """What a step may have based a decision on. A schedule that merely fired meanwhile outdates nothing."""
    if isinstance(result, list):
        return [gist for each in result if (gist := _gist(each))]
    if not isinstance(result, Schedule):
        return None
    # A rehearsal records no firings, so it cannot tell when they complete a schedule or make it active again.
    return result.id, result.created, ACTIVE if result.state == COMPLETED else result.state

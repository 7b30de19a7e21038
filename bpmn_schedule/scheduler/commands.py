"""The operations on schedules that a program and a running step have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypedDict, TypeVar, Unpack, overload

from bpmn_schedule.errors import invalid
from bpmn_schedule.model.action import Action
from bpmn_schedule.model.firing import Firing
from bpmn_schedule.model.policy import Retry
from bpmn_schedule.model.schedule import Schedule, ScheduleRecord
from bpmn_schedule.model.values import read_optional_name
from bpmn_schedule.scheduler import control, defining, extras, rescheduling
from bpmn_schedule.scheduler.broadcast import EVERY_EVENT
from bpmn_schedule.scheduler.core import Core
from bpmn_schedule.scheduler.ledger import Ledger
from bpmn_schedule.scheduler.request import Caller, Request, TimingValue
from bpmn_schedule.storage import registry
from bpmn_schedule.storage.database import Joinable
from bpmn_schedule.storage.transaction import Transaction
from bpmn_schedule.timing import Occurrence, Timing, moment
from bpmn_schedule.timing.values import read_integer

_T = TypeVar("_T")

_PART = 1000

Reference = Schedule | str


class Options(TypedDict, total=False):
    key: str | None
    name: str | None
    linked_resource: str | None
    priority: int | None
    misfire: str | None
    overlap: str | None
    jitter: timedelta | str | None
    retry: Retry | int | str | dict[str, Any] | None
    lifetime: str | None
    if_exists: str | None


Entry = tuple[TimingValue, Action] | tuple[TimingValue, Action, Options]


class Commands(ABC):
    """A schedule is named by its id, its key or itself. `instance` looks among that instance's own keys first, and
    `by` says in the schedule's history who acted. `connection` joins a SQLAlchemy transaction of the caller's.
    """

    core: Core
    caller: Caller

    @abstractmethod
    def _apply(self, work: Callable[[Ledger], _T], connection: "Joinable | None", *, writes: bool = True) -> _T: ...

    def _consult(self, question: Callable[[Ledger], _T]) -> _T:
        """Ask something whose answer need not still hold when a step commits."""
        return self._apply(question, None, writes=False)

    @overload
    def create(
        self, timing: Timing, action: Action, *, connection: "Joinable | None" = None, **options: Unpack[Options]
    ) -> Schedule: ...

    @overload
    def create(
        self,
        timing: TimingValue,
        action: Action,
        *,
        connection: "Joinable | None" = None,
        **options: Unpack[Options],
    ) -> Schedule | None: ...

    def create(
        self, timing: TimingValue, action: Action, *, connection: "Joinable | None" = None, **options: Any
    ) -> Schedule | None:
        """Store a schedule. With a key, doing so again returns the same one.

        The timing `-` creates nothing, cancels what has the key, and returns None.
        """
        return self._create(Request(self.core.codec, self.caller, timing, action, options), connection)

    def _create(self, request: Request, connection: "Joinable | None") -> Schedule | None:
        return self._apply(partial(defining.create, requests=[request], caller=self.caller), connection)[0]

    def create_many(
        self,
        entries: Iterable[Entry],
        *,
        connection: "Joinable | None" = None,
        **options: Unpack[Options],
    ) -> list[Schedule]:
        """Store all of them or none. An entry's own options, if it has any, go before those given for all."""
        # They are gathered first, so that none of the caller's code runs inside the transaction.
        return list(filter(None, self._create_many(list(entries), dict(options), connection)))

    def _create_many(
        self, entries: list[Entry], options: dict[str, Any], connection: "Joinable | None"
    ) -> list[Schedule | None]:
        requests = self._requests(entries, options)
        return self._apply(partial(self._create_all, requests, self.caller), connection)

    def _create_all(self, requests: list[Request], caller: Caller, ledger: Ledger) -> list[Schedule | None]:
        return defining.create(ledger, requests, caller)

    def _requests(self, entries: list[Entry], options: dict[str, Any]) -> list[Request]:
        codec, caller, requests = self.core.codec, self.caller, []
        for entry in entries:
            match entry:
                case timing, action:
                    requests.append(Request(codec, caller, timing, action, options))
                case timing, action, dict(own):
                    requests.append(Request(codec, caller, timing, action, options | own))
                case _:
                    raise invalid("entry", entry, "is not (timing, action) or (timing, action, options).")
        return requests

    def get(
        self, schedule: Reference, *, instance: str | None = None, connection: "Joinable | None" = None
    ) -> Schedule:
        caller = self._as(instance, None)
        return self._apply(lambda ledger: control.view(ledger, ledger.find(schedule, caller)), connection, writes=False)

    def upcoming(self, schedule: Reference, n: int = 5) -> list[datetime]:
        """A schedule's next times, in its own zone."""
        n, caller = read_integer(n, "n", 0, 10_000), self.caller
        return self._consult(lambda ledger: control.upcoming(ledger, ledger.find(schedule, caller), n))

    def preview(self, timing: Timing, n: int = 5) -> list[Occurrence]:
        """A timing's next times by this scheduler's clock and calendars, each with what moved it. Nothing is stored."""

        def work(ledger: Ledger) -> list[Occurrence]:
            return timing.explain(
                n, moment(ledger.now), ledger.calendars().get(timing.calendar) if timing.calendar else None
            )

        return self._consult(work)

    def has_listeners(self, event: str) -> bool:
        """Whether a deployed process, a subscriber or a host that takes every event could hear it."""
        names = {event, EVERY_EVENT}
        return self._consult(lambda ledger: bool(ledger.read(partial(registry.listeners, events=names))))

    def pause(
        self,
        schedule: Reference,
        *,
        instance: str | None = None,
        by: str | None = None,
        connection: "Joinable | None" = None,
    ) -> Schedule:
        """Record the times already due, then hold the schedule and its waiting firings. Running code may finish."""
        return self._control(control.pause, schedule, self._as(instance, by), connection)

    def resume(
        self,
        schedule: Reference,
        *,
        instance: str | None = None,
        by: str | None = None,
        connection: "Joinable | None" = None,
    ) -> Schedule:
        return self._control(control.resume, schedule, self._as(instance, by), connection)

    def cancel(
        self,
        schedule: Reference,
        *,
        instance: str | None = None,
        by: str | None = None,
        connection: "Joinable | None" = None,
    ) -> Schedule:
        """Cancel the schedule and its waiting firings. Code that has begun may finish."""
        return self._control(
            lambda ledger, record, actor: control.cancel(ledger, [record], actor),
            schedule,
            self._as(instance, by),
            connection,
        )

    def reschedule(
        self,
        schedule: Reference,
        timing: TimingValue | None = None,
        *,
        instance: str | None = None,
        by: str | None = None,
        connection: "Joinable | None" = None,
        **fields: Any,
    ) -> Schedule:
        """Change only the given fields of the timing, options and data; None clears one. A Timing replaces the whole
        timing, and one given as text keeps the zone, calendar and end that it does not name.
        """
        caller = self._as(instance, by)
        return self._apply(lambda ledger: rescheduling.reschedule(ledger, schedule, timing, fields, caller), connection)

    def run_now(
        self,
        schedule: Reference,
        *,
        instance: str | None = None,
        by: str | None = None,
        connection: "Joinable | None" = None,
    ) -> Firing | None:
        """Add a firing for now, which obeys limits and overlap and uses none of the count.

        Inside a running step the firing does not exist until the step commits, and None is returned.
        """
        caller = self._as(instance, by)
        return self._apply(
            lambda ledger: extras.run_now(ledger, ledger.find(schedule, caller), caller.actor), connection
        )

    def _as(self, instance: str | None, by: str | None) -> Caller:
        caller = self.caller
        if instance is not None:
            caller = replace(caller, instance=read_optional_name(instance, "instance"), by=caller.actor or "")
        return caller if by is None else replace(caller, by=read_optional_name(by, "by"))

    def _control(
        self,
        change: Callable[[Ledger, ScheduleRecord, str | None], None],
        schedule: Reference,
        caller: Caller,
        connection: "Joinable | None",
    ) -> Schedule:
        def work(ledger: Ledger) -> Schedule:
            record = ledger.find(schedule, caller)
            change(ledger, record, caller.actor)
            return control.view(ledger, record)

        return self._apply(work, connection)


class Acting(Commands):
    """Commands that take effect at once, each in its own transaction or in `connection`."""

    def __init__(self, core: Core, caller: Caller, connection: "Joinable | None" = None) -> None:
        self.core, self.caller, self._connection = core, caller, connection

    def _apply(self, work: Callable[[Ledger], _T], connection: "Joinable | None", *, writes: bool = True) -> _T:
        core = self.core
        connection = self._connection if connection is None else connection
        if not writes:
            return core.database.read(lambda tx: work(Ledger(core, tx.now, None, tx.read)), connection)

        return self.transact(work, connection)

    def _create(self, request: Request, connection: "Joinable | None") -> Schedule | None:
        if connection is not None or self._connection is not None or not defining.is_one_insert(self.core, request):
            return super()._create(request, connection)
        return defining.insert_one(self.core, request, self.caller)

    def _create_many(
        self, entries: list[Entry], options: dict[str, Any], connection: "Joinable | None"
    ) -> list[Schedule | None]:
        """In parts, so that the database writes one while Python works out the next. In the caller's own transaction
        nothing is written until all is known to be good, since the caller may catch the error and commit.
        """
        if connection is not None or self._connection is not None:
            return super()._create_many(entries, options, connection)

        def work(tx: Transaction) -> list[Schedule | None]:
            created = []
            for start in range(0, len(entries), _PART):
                ledger = Ledger(self.core, tx.now, tx)
                created += defining.create(ledger, self._requests(entries[start : start + _PART], options), self.caller)
                ledger.flush()
            return created

        return self.core.database.write(work)

    def transact(self, work: Callable[[Ledger], _T], connection: "Joinable | None" = None) -> _T:
        """For hosts: several changes in one transaction."""

        def write(tx: Transaction) -> _T:
            ledger = Ledger(self.core, tx.now, tx)
            result = work(ledger)
            ledger.flush()
            return result

        return self.core.database.write(write, connection)

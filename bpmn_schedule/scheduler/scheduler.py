"""The scheduler as a program uses it. It needs no worker."""

from collections.abc import Callable
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Self, TypeVar, Unpack

from sqlalchemy import URL, Engine
from sqlalchemy.exc import SQLAlchemyError

from bpmn_schedule.errors import NotFound, StorageError, invalid, quote
from bpmn_schedule.model.action import SUBSCRIBER, Action, Task
from bpmn_schedule.model.policy import Retry, read_retry
from bpmn_schedule.model.values import read_name, read_optional_name
from bpmn_schedule.scheduler import declaring, status, waiting
from bpmn_schedule.scheduler.calendars import Calendars
from bpmn_schedule.scheduler.commands import Options
from bpmn_schedule.scheduler.core import Core
from bpmn_schedule.scheduler.handlers import EventSignal, FailurePolicy, Handlers, Interceptor, TaskHandler
from bpmn_schedule.scheduler.instances import Instances
from bpmn_schedule.scheduler.ledger import Ledger
from bpmn_schedule.scheduler.operating import Operating
from bpmn_schedule.scheduler.request import Caller, Request, TimingValue
from bpmn_schedule.scheduler.status import Health, Status
from bpmn_schedule.storage import firings, registry
from bpmn_schedule.storage.database import Clock, Database, Joinable
from bpmn_schedule.storage.dialects import SQLITE, is_outage
from bpmn_schedule.timing import moment, read_duration
from bpmn_schedule.timing.instants import MICROSECOND
from bpmn_schedule.timing.values import read_choice

_F = TypeVar("_F", bound=Callable[..., Any])
_I = TypeVar("_I", bound=Interceptor)


class Scheduler(Operating):
    """Durable schedules in a database, given as a URL or a SQLAlchemy Engine. An empty one is set up on first use.

    `schema` keeps the tables in another schema. `retention` sets, for all who use this database, how long ended work
    is kept. Without `clock`, time is the database's.
    """

    def __init__(
        self,
        database: str | URL | Engine,
        *,
        clock: Clock | None = None,
        schema: str | None = None,
        retention: timedelta | str | None = None,
    ) -> None:
        super().__init__(Core(Database(database, clock, read_optional_name(schema, "schema"))), Caller())
        self.signals, self.codec = self.core.signals, self.core.codec
        self.calendars, self.instances = Calendars(self.core), Instances(self.core)
        self.handlers = Handlers()
        self._events: dict[str, EventSignal] = {}
        try:
            self.core.database.prepare()
        except SQLAlchemyError as error:
            # A server that is down now is tried again at each use, so that a worker can start before it.
            if not is_outage(error) or self.core.database.family == SQLITE:
                raise StorageError(self.core.database.describe_failure(error), parameter="database") from error
        if retention is not None:
            self.retention = retention

    @staticmethod
    def migrate(database: str | URL | Engine, *, schema: str | None = None) -> None:
        """Set up the tables, or bring those of an older release up to date."""
        with closing(Database(database, None, schema)) as opened:
            try:
                opened.prepare(upgrade=True)
            except SQLAlchemyError as error:
                raise StorageError(opened.describe_failure(error), parameter="database") from error

    def close(self) -> None:
        """Close the connections, unless the Engine was the caller's."""
        self.core.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def engine(self) -> Engine:
        return self.core.database.engine

    def now(self) -> datetime:
        return moment(self.core.database.now())

    @property
    def retention(self) -> timedelta:
        return self.core.database.read(partial(registry.get_setting, name=registry.RETENTION)) * MICROSECOND

    @retention.setter
    def retention(self, period: timedelta | str) -> None:
        span = read_duration(period, "retention")
        if not timedelta(0) <= span <= timedelta(days=36_500):
            raise invalid("retention", period, "is out of range. Give a duration of up to 100 years.")
        self.core.database.write(partial(registry.set_setting, name=registry.RETENTION, value=span // MICROSECOND))

    def task(
        self,
        task: str,
        /,
        timing: TimingValue | None = None,
        *,
        data: Any = None,
        on_failure: Retry | int | FailurePolicy | None = None,
        on_dead: str = "retry",
        **options: Unpack[Options],
    ) -> Callable[[_F], _F]:
        """Register a function, plain or async, that takes the firing. It runs at least once for each.

        With a timing, workers declare its schedule under the task's name when they start. `on_failure` applies where
        a schedule has no `retry`. With `on_dead="fail"`, a firing whose worker died is failed instead of run again.
        """
        name = read_name(task, "task")
        retry = on_failure if on_failure is None or callable(on_failure) else read_retry(on_failure)
        on_dead = read_choice(on_dead, "on_dead", ("retry", "fail"))
        if timing is None and (options or data is not None):
            raise invalid("timing", None, f"is missing, so {next(iter(options), 'data')} has no schedule to apply to.")
        if timing is not None:
            key = options["key"] = options.get("key") or name
            Request(self.codec, self.caller, timing, Task(name, data), dict(options))

        def register(function: _F) -> _F:
            if name in self.handlers.tasks:
                raise invalid("task", name, "is already registered. Give each task a name of its own.")
            self.handlers.tasks[name] = TaskHandler(function, retry, on_dead)
            if timing is not None:
                self.handlers.declarations[key] = partial(self.declare, timing, Task(name, data), **options)
            return function

        return register

    def declare(
        self, timing: TimingValue, action: Action, *, connection: "Joinable | None" = None, **options: Unpack[Options]
    ) -> None:
        """Make sure that a keyed schedule exists as declared: once however often, moved when the declaration changes,
        cancelled by the timing `-`. Unlike `create`, it does not start again a schedule that has run its course.
        """
        caller = Caller(by="its declaration")
        request = Request(self.codec, caller, timing, action, dict(options))
        if request.key is None or request.owner:
            raise invalid("key", options.get("key"), "is not a global key, which a declaration needs.")
        self._apply(lambda ledger: declaring.declare(ledger, request, caller, revive=True), connection)

    def event(self, name: str) -> EventSignal:
        """The blinker signal of a custom event. A receiver takes the firing, and runs at least once for each."""
        name = read_name(name, "event")
        return self._events.setdefault(name, EventSignal(name, self.core, self.handlers))

    def intercept(self, interceptor: _I) -> _I:
        """Wrap all that workers run: `interceptor(firing, proceed)` calls `proceed()`. The first one is outermost."""
        self.handlers.interceptors.append(interceptor)
        return interceptor

    def subscribers(self) -> list[tuple[str, str]]:
        """The event and name of each subscriber in the database."""
        return [
            (each.event, each.name) for each in self.core.database.read(registry.listeners) if each.kind == SUBSCRIBER
        ]

    def remove_subscriber(self, event: str, name: str, *, connection: "Joinable | None" = None) -> int:
        """Forget a subscriber that is gone for good, and cancel its deliveries. Returns their number."""
        event, name = read_name(event, "event"), read_name(name, "name")

        def work(ledger: Ledger) -> int:
            assert ledger.tx is not None
            undelivered = firings.lock_undelivered(ledger.tx, name, event)
            if not registry.remove_listeners(ledger.tx, [SUBSCRIBER], name, event) and not undelivered:
                raise NotFound(f"The event {quote(event)} has no subscriber {quote(name)}.", parameter="name")
            waiting.cancel_firings(ledger.tx, undelivered)
            return len(undelivered)

        return self._apply(work, connection)

    def health(self) -> Health:
        try:
            return self.core.database.read(status.read_health)
        except (SQLAlchemyError, StorageError) as error:
            return Health(False, self.core.database.describe_failure(error))

    def status(self) -> Status:
        return self.core.database.read(status.read_status)

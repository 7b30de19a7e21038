"""The worker: its life from start to shutdown."""

import logging
import os
import signal
import socket
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Protocol, Self, runtime_checkable

from bpmn_schedule.errors import InvalidState, StorageError, invalid
from bpmn_schedule.model import lanes
from bpmn_schedule.model.action import START, SUBSCRIBER, TASK
from bpmn_schedule.model.values import read_name
from bpmn_schedule.scheduler.broadcast import HOST
from bpmn_schedule.scheduler.scheduler import Scheduler
from bpmn_schedule.storage.dialects import is_outage
from bpmn_schedule.timing import moment, read_duration, read_time, read_zone
from bpmn_schedule.timing.values import read_integer
from bpmn_schedule.worker.adapter import HostAdapter
from bpmn_schedule.worker.chores import Chores
from bpmn_schedule.worker.coroutines import Coroutines
from bpmn_schedule.worker.holdings import Holdings
from bpmn_schedule.worker.job import Job, Outcome
from bpmn_schedule.worker.loop import Loop
from bpmn_schedule.worker.pool import Pool
from bpmn_schedule.worker.runner import Runner

_log = logging.getLogger("bpmn_schedule")

LEASE = timedelta(seconds=30)
_THREADS = 10
# The longest sleep, and so how soon work that another process adds for now is noticed.
_POLL_SECONDS = 0.25
_BUSY_SECONDS = 0.01
_OUTAGE_SECONDS = 1.0


@runtime_checkable
class _Settable(Protocol):
    def set(self, moment: datetime) -> None: ...


class _HasAdapter(Protocol):
    @property
    def adapter(self) -> HostAdapter: ...


def default_name() -> str:
    return f"{socket.gethostname()[:150]}:{os.getpid()}"


class Worker:
    """Fires schedules and runs their firings. Any number may share a database; each takes only what it can run.

    What a worker holds is taken over by others `lease` after it dies. `threads` defaults to 10, except that `run_due`
    and `run_until` then work in the calling thread. `grace` is how long running work may go on after `stop`.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        host: HostAdapter | _HasAdapter | None = None,
        *,
        threads: int | None = None,
        lease: timedelta | str = LEASE,
        grace: timedelta | str = timedelta(seconds=25),
        name: str | None = None,
        failure_level: int = logging.WARNING,
    ) -> None:
        core = self._core = scheduler.core
        self.name = default_name() if name is None else read_name(name, "name")
        self._threads = None if threads is None else read_integer(threads, "threads", 1, 1000)
        self._grace, length = read_duration(grace, "grace").total_seconds(), read_duration(lease, "lease")
        if not timedelta(milliseconds=100) <= length <= timedelta(days=1):
            raise invalid("lease", lease, "is out of range. Give a duration from 0.1 seconds to a day.")
        self._handlers = scheduler.handlers
        adapter = host if host is None or isinstance(host, HostAdapter) else host.adapter
        self._host = adapter or (core.host if isinstance(core.host, HostAdapter) else None)
        core.host = core.host or adapter
        self._coroutines = Coroutines()
        weakref.finalize(self, self._coroutines.close)
        self._runner = Runner(core, self._handlers, self._host, self._coroutines.wait_for, failure_level)
        self._holdings = Holdings(core, self.name, length, self._runner.fail)
        self._chores = Chores(scheduler, self._host, self._holdings, self.name, self._routes)
        self._declared: set[str] = set()
        self._wake = threading.Event()
        self._working = threading.Lock()
        self._thread: threading.Thread | None = None
        self._failure: BaseException | None = None

    def _routes(self) -> list[str]:
        routes = [lanes.route(TASK, name) for name in self._handlers.tasks]
        routes += [lanes.route(SUBSCRIBER, name) for name in self._handlers.subscribers]
        return [*routes, START, lanes.ADMITTED, lanes.INSTANCE, HOST, *self._host.offers()] if self._host else routes

    def run(self) -> None:
        """Work, through any database outage, until `stop` or, in the main thread, SIGTERM or SIGINT."""
        with self._stopping_on_signals(), self._session(self._threads or _THREADS) as loop:
            with _ignoring_outages():
                self._declare()
            self._work(loop)

    def start(self) -> None:
        """Work in a background thread."""
        if self._thread:
            raise InvalidState("The worker is already running.")
        with _ignoring_outages():
            self._declare()
        self._failure, self._thread = None, threading.Thread(target=self._run_caught, name="bpmn-schedule", daemon=True)
        self._thread.start()

    def _run_caught(self) -> None:
        try:
            self.run()
        except BaseException as error:
            _log.critical("Worker %s has stopped.", self.name, exc_info=error)
            self._failure = error

    def stop(self) -> None:
        """Claim no more, let running work finish within `grace`, and hand back the rest."""
        thread, self._thread = self._thread, None
        if thread or self._working.locked():
            self._runner.stopping.set()
            self._wake.set()
        if thread and thread is not threading.current_thread() and not self._is_own_thread():
            thread.join()
        if failure := self._failure:
            self._failure = None
            raise failure

    def _is_own_thread(self) -> bool:
        return threading.current_thread().name.startswith("bpmn-schedule")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        """Async tasks then run on the application's own event loop."""
        import asyncio

        self._coroutines.application_loop = asyncio.get_running_loop()
        await asyncio.to_thread(self.start)
        return self

    async def __aexit__(self, *_: object) -> None:
        import asyncio

        await asyncio.to_thread(self.stop)

    def run_due(self) -> int:
        """Do all that can be done now, and return how many firings that settled."""
        with self._session(self._threads or 0) as loop:
            self._drain(loop)
            self._tidy(loop)
        return loop.settled

    def run_until(self, end: datetime | str) -> int:
        """Move a ManualClock to `end`, stopping at each due time on the way to do its work."""
        clock, last = self._core.database.clock, read_time(end, read_zone(None), "moment")
        if not isinstance(clock, _Settable):
            raise InvalidState("run_until moves the clock, so it needs Scheduler(..., clock=ManualClock(...)).")
        with self._session(self._threads or 0) as loop:
            self._drain(loop)
            while loop.seen.now < last and not self._runner.stopping.is_set():
                following = loop.seen.next_time
                clock.set(moment(following if following and loop.seen.now < following < last else last))
                self._drain(loop)
            self._tidy(loop)
        return loop.settled

    def _drain(self, loop: Loop) -> None:
        self._declare()
        while not self._runner.stopping.is_set():
            loop.settle()
            if loop.advance():
                continue
            if not loop.outstanding:
                return
            loop.linger()

    def _tidy(self, loop: Loop) -> None:
        self._chores.announce(loop.seen.now)
        while self._chores.tidy(loop.seen.now, eager=True):
            pass
        if self._host and type(self._host).ended is not HostAdapter.ended:
            self._drain(loop)

    def _declare(self) -> None:
        for key, declare in list(self._handlers.declarations.items()):
            if key not in self._declared:
                declare()
                self._declared.add(key)

    def _work(self, loop: Loop) -> None:
        healthy = True
        while not self._runner.stopping.is_set():
            try:
                pause = self._pass(loop)
                if not healthy:
                    _log.warning("Worker %s is working again.", self.name)
                healthy = True
            except StorageError:
                raise
            except Exception as error:
                if healthy and is_outage(error):
                    _log.warning("%s Retrying.", self._core.database.describe_failure(error))
                elif not is_outage(error):
                    _log.exception("A pass of worker %s failed. Retrying.", self.name)
                healthy, pause = False, _OUTAGE_SECONDS
            if pause > 0:
                self._wake.wait(pause)

    def _pass(self, loop: Loop) -> float:
        """Returns how long to sleep."""
        self._declare()
        self._wake.clear()
        loop.settle()
        looked = time.monotonic()
        moved = loop.advance()
        seen = loop.seen
        self._chores.announce(seen.now)
        if self._chores.tidy(seen.now, eager=False) or moved or loop.pool.finished:
            return 0
        if seen.next_time is not None and seen.next_time > seen.now and not seen.sources:
            return min(_POLL_SECONDS, (seen.next_time - seen.now) / 1e6 - (time.monotonic() - looked) / 2)
        # Something is due, but another worker has it locked or every thread is busy.
        blocked = seen.sources or seen.next_time is not None
        return _BUSY_SECONDS * (5 if loop.pool.waiting or not loop.pool.free else 1) if blocked else _POLL_SECONDS

    @contextmanager
    def _session(self, threads: int) -> Iterator[Loop]:
        if not self._working.acquire(blocking=False):
            raise InvalidState("The worker is already running. Use another Worker to work beside it.")
        drained = threading.Event()

        def on_drained() -> None:
            drained.set()
            self._wake.set()

        loop = Loop(
            self._handlers,
            self._host,
            self._holdings,
            self._chores,
            Pool(threads, self._runner.run, on_drained),
            drained,
        )
        self._core.wakers.append(self._wake.set)
        try:
            yield loop
        finally:
            self._core.wakers.remove(self._wake.set)
            try:
                self._shut_down(loop)
            except Exception as error:
                _log.warning("%s Other workers will take over its work.", self._core.database.describe_failure(error))
            finally:
                loop.pool.close()
                self._holdings.close()
                self._coroutines.application_loop = None
                self._runner.stopping = threading.Event()
                self._working.release()

    def _shut_down(self, loop: Loop) -> None:
        """Heartbeats go on until the very end, so that nothing is taken over while it may still finish here."""
        self._runner.stopping.set()
        deadline = time.monotonic() + self._grace
        loop.unsettled += loop.pool.take_back()
        while loop.outstanding:
            with _ignoring_outages():
                loop.settle()
            if time.monotonic() >= deadline:
                unfinished = [Job(job.firing, outcome=Outcome.INTERRUPTED) for job in loop.pool.running]
                self._holdings.settle(loop.pool.take_finished())
                self._holdings.settle(unfinished)
                break
            if loop.outstanding:
                time.sleep(_BUSY_SECONDS)
        self._chores.withdraw()

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def stop(number: int, _frame: object) -> None:
            # A second signal takes its usual course. The thread is needed because the handler may have interrupted
            # the main thread inside the very events that `stop` sets.
            signal.signal(number, before[number])
            threading.Thread(target=self.stop).start()

        before = {number: signal.signal(number, stop) for number in (int(signal.SIGTERM), int(signal.SIGINT))}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


@contextmanager
def _ignoring_outages() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_outage(error):
            raise

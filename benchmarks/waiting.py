"""Work that waits: async tasks beside PgQueuer's, and how soon an idle worker begins what another process adds."""

import asyncio
import random
import threading
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from statistics import median

import psutil
from pgqueuer import Job, Queries, QueueManager

from benchmarks import ours, pgq
from benchmarks.harness import Bench, Serve, at_least, at_most, drain_rate, fleet, ran
from bpmn_schedule import ActiveFiring, Scheduler, Simple, Task, Worker
from tests.support.servers import MariaDB

_WAIT, _ASYNC_JOBS, _PROMPT_JOBS, _IDLE_SECONDS = 0.05, 50_000, 150, 10
_PROMPT_KINDS = ["mail", "invoice", "export"]


def _serve_ours(url: str, ready: Callable[[], object], stop: threading.Event) -> None:
    scheduler = Scheduler(url)

    @scheduler.task("job")
    async def job(firing: ActiveFiring) -> None:
        await asyncio.sleep(_WAIT)
        ran.append(firing.data)

    async def prompt(firing: ActiveFiring) -> None:
        ran.append(time.time() - firing.data)

    for kind in _PROMPT_KINDS:
        scheduler.task(kind)(prompt)

    worker = Worker(scheduler)
    ready()
    with worker:
        stop.wait()


def _serve_theirs(url: str, ready: Callable[[], object], stop: threading.Event) -> None:
    def register(manager: QueueManager) -> None:
        @manager.entrypoint("job")
        async def job(job: Job) -> None:
            await asyncio.sleep(_WAIT)
            ran.append(int(job.payload))

        async def prompt(job: Job) -> None:
            ran.append(time.time() - float(job.payload))

        for kind in _PROMPT_KINDS:
            manager.entrypoint(kind)(prompt)

    pgq.serve(url, ready, stop, register)


def async_ours(url: str) -> float:
    ours.create_bulk(url, _ASYNC_JOBS)
    return drain_rate(_serve_ours, url, _ASYNC_JOBS, ours.LEASED)


def async_theirs(url: str) -> float:
    pgq.create_bulk(url, _ASYNC_JOBS)
    return drain_rate(_serve_theirs, url, _ASYNC_JOBS, "SELECT 1 FROM pgqueuer LIMIT 1")


def async_tasks(bench: Bench) -> None:
    own, theirs = bench.medians(lambda: async_ours(bench.new_database()), lambda: async_theirs(bench.new_database()))
    at_least(f"{_ASYNC_JOBS:,} async tasks that wait 50 ms", own, "PgQueuer's defaults", theirs, 2)


def _produce_ours(url: str, pauses: list[float]) -> None:
    with Scheduler(url) as scheduler:
        for pause, kind in zip(pauses, cycle(_PROMPT_KINDS)):
            time.sleep(pause)
            scheduler.create(Simple(), Task(kind, time.time()))


def _produce_theirs(url: str, pauses: list[float]) -> None:
    async def create(queries: Queries) -> None:
        for pause, kind in zip(pauses, cycle(_PROMPT_KINDS)):
            await asyncio.sleep(pause)
            await queries.enqueue(kind, str(time.time()).encode())

    pgq.with_queries(url, create)


def _median_wait(serve: Serve, produce: Callable[[str, list[float]], None], url: str) -> float:
    """Milliseconds from just before the call that creates a job to the start of its handler."""
    rng = random.Random(1)
    with fleet(serve, url) as running:
        time.sleep(1)
        produce(url, [rng.uniform(0.02, 0.05) for _ in range(_PROMPT_JOBS)])
        running.wait_for(_PROMPT_JOBS)
    return median(running.ran) * 1000


wait_ours = partial(_median_wait, _serve_ours, _produce_ours)


def wait_theirs(url: str) -> float:
    return _median_wait(_serve_theirs, _produce_theirs, pgq.install(url))


def idle_percent(url: str) -> float:
    with fleet(ours.serve, url) as running:
        time.sleep(2)
        process = psutil.Process(running.processes[0].pid)

        def used() -> float:
            # The harness's own thread, the first after the main one, is not the worker's.
            return sum(thread.user_time + thread.system_time for thread in process.threads()[2:])

        before = used()
        time.sleep(_IDLE_SECONDS)
        return (used() - before) / _IDLE_SECONDS * 100


_WAKE_UP = "median wait of work for now, from another process"


def wake_up(bench: Bench) -> None:
    at_most(_WAKE_UP, wait_ours(bench.new_database()), "PgQueuer's defaults", wait_theirs(bench.new_database()), 1)
    at_most("an idle worker", idle_percent(bench.new_database()), "limit", 1, 1, "% of a core")


def wake_up_elsewhere(bench: Bench) -> None:
    with MariaDB(durable=True) as server:
        for name, database in (("SQLite", bench.new_file), ("MariaDB", server.new_database)):
            at_most(f"{_WAKE_UP}, {name}", wait_ours(database()), "polling alone", 125, 0.2)
            at_most(f"an idle worker, {name}", idle_percent(database()), "limit", 1, 1, "% of a core")

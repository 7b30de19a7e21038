"""Ten minutes of steady load with clean-up on: the rate, the tables and the memory should stay level."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from benchmarks import work
from benchmarks.harness import Bench, fleet, sql
from bpmn_schedule import Scheduler, Simple, StartProcess, Task, Worker
from bpmn_schedule.host import Host
from tests.support.bpmn import catch, diagram, end, process, start, timer

_MINUTES = 10
_ROWS = "SELECT " + " + ".join(
    f"(SELECT count(*) FROM bpmn_schedule_{name})" for name in ("firing", "schedule", "instance")
)
_RATE = """
    SELECT count(*) / 20 FROM bpmn_schedule_firing
    WHERE state = 'done' AND ended_at > (extract(epoch FROM now()) - 20) * 1000000
"""
_BYTES = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"


def _serve(url: str, ready: Callable[[], object], stop: threading.Event) -> None:
    scheduler = Scheduler(url)
    scheduler.task("job")(lambda firing: None)
    Host(scheduler)
    ready()
    with Worker(scheduler):
        stop.wait()


def soak(bench: Bench) -> None:
    """Each second: 1,000 one-off tasks, 500 firings of recurring ones, and 100 starts that each wait on a timer."""
    url = bench.new_database()
    with Scheduler(url, retention="30s") as scheduler, fleet(_serve, url) as running:
        Host(scheduler).deploy(diagram(process("nap", start(), catch("wait", timer("PT2S")), end())))
        scheduler.create_many((Simple(repeat_interval="PT2S"), Task("job", n)) for n in range(1000))
        began = time.monotonic()
        print(
            "\n| minute | firings a second | lateness now | rows | tables and indexes | worker's memory |\n|"
            + " --- |" * 6
        )
        for second in range(1, _MINUTES * 60 + 1):
            due = Simple(datetime.now(UTC) + timedelta(seconds=1))
            scheduler.create_many(
                [(due, Task("job", n)) for n in range(1000)]
                + [(due, StartProcess("nap", work.inputs(n))) for n in range(100)]
            )
            time.sleep(max(0, began + second - time.monotonic()))
            if second % 60 == 0:
                late, size = scheduler.status().lateness.total_seconds(), sql(url, _BYTES) / 10**6
                figures = f"{sql(url, _RATE):,} | {late:.2f} s | {sql(url, _ROWS):,} | {size:.0f} MB"
                print(f"| {second // 60} | {figures} | {running.megabytes():.0f} MB |", flush=True)

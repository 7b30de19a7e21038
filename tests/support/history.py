"""Short ways to make a schedule fire and to read what it did."""

import pytest
from sqlalchemy import update

from bpmn_schedule.storage import tables
from tests.support.bpmn import diagram, end, process, service, start, user_task

sqlite_only = pytest.mark.parametrize("backend", ["sqlite"])

# An instance of `job` stays open until its task `work` is completed; one of `quick` ends at once.
JOBS = diagram(
    process("job", start(), user_task("work"), end()),
    process("other", start(), user_task("other_work"), end()),
    process("quick", start(), end()),
)


def times(firings):
    return [f"{firing.scheduled_time:%m-%d %H:%M}" for firing in firings]


def fired(scheduler, schedule=None):
    """The scheduled times, in UTC, of the firings that are done."""
    return times(scheduler.firings(schedule=schedule, state="done"))


def states(scheduler, schedule=None):
    return [(firing.state, firing.reason) for firing in scheduler.firings(schedule=schedule)]


def operate(host, operator, **parameters):
    """Run a diagram whose one service task calls the operator, and return the task's result."""
    expressions = {name: repr(value) for name, value in parameters.items()}
    task = service("call", f"schedule/{operator}", result="result", **expressions)
    host.deploy(diagram(process("caller", start(), task, end())))
    return host.start("caller").data["result"]


def corrupt(scheduler, schedule, **columns):
    with scheduler.engine.begin() as connection:
        connection.execute(update(tables.schedule).where(tables.schedule.c.id == schedule.id).values(**columns))

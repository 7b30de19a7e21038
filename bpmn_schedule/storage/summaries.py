"""Totals for each task. They read every row of its kept history, so no worker asks for them."""

from sqlalchemy import func, select

from bpmn_schedule.model.action import TASK
from bpmn_schedule.model.schedule import ACTIVE, PAUSED
from bpmn_schedule.storage.tables import firing, schedule
from bpmn_schedule.storage.transaction import Transaction

_SCHEDULES = (
    select(schedule.c.target, func.count(), func.min(schedule.c.due))
    .where(schedule.c.kind == TASK, schedule.c.state.in_([ACTIVE, PAUSED]))
    .group_by(schedule.c.target)
)
_FIRINGS = (
    select(firing.c.target, firing.c.state, func.count(), func.max(firing.c.ended_at))
    .where(firing.c.kind == TASK)
    .group_by(firing.c.target, firing.c.state)
)


def task_schedules(tx: Transaction) -> dict[str, tuple[int, int | None]]:
    """How many schedules of each task have a time left, and when the first is due."""
    return {task: (count, due) for task, count, due in tx.execute(_SCHEDULES)}


def task_firings(tx: Transaction) -> dict[tuple[str, str], tuple[int, int | None]]:
    """How many firings each task has in each state, and when the last of them ended."""
    return {(task, state): (count, ended) for task, state, count, ended in tx.execute(_FIRINGS)}

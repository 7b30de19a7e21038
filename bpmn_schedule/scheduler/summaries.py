"""How each task is doing, over all its schedules."""

from dataclasses import dataclass
from datetime import datetime

from bpmn_schedule.model.firing import DONE, FAILED, RUNNING, WAITING
from bpmn_schedule.model.schedule import optional_moment
from bpmn_schedule.storage import summaries
from bpmn_schedule.storage.transaction import Transaction

_NONE = (0, None)


@dataclass(frozen=True, slots=True)
class TaskSummary:
    name: str
    # Those with a time left, paused ones included.
    schedules: int
    next_time: datetime | None
    # Firings, as far as the history is kept. One that will be retried is waiting, not failed.
    waiting: int
    running: int
    done: int
    failed: int
    last_done: datetime | None
    last_failed: datetime | None


def summarize_tasks(tx: Transaction) -> list[TaskSummary]:
    schedules, firings = summaries.task_schedules(tx), summaries.task_firings(tx)

    def summary(name: str) -> TaskSummary:
        count, due = schedules.get(name, _NONE)
        waiting, running, done, failed = (firings.get((name, each), _NONE) for each in (WAITING, RUNNING, DONE, FAILED))
        return TaskSummary(
            name,
            count,
            optional_moment(due),
            waiting=waiting[0],
            running=running[0],
            done=done[0],
            failed=failed[0],
            last_done=optional_moment(done[1]),
            last_failed=optional_moment(failed[1]),
        )

    return [summary(name) for name in sorted({*schedules, *(name for name, _ in firings)})]

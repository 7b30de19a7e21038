"""What an operator does: listing schedules and firings, and tending the queue and its limits."""

from collections.abc import Callable, Iterator
from datetime import date, datetime
from functools import partial
from itertools import islice
from typing import Any

from bpmn_schedule.errors import invalid
from bpmn_schedule.model.firing import Firing, FiringState
from bpmn_schedule.model.schedule import Change, Schedule, ScheduleState
from bpmn_schedule.model.values import read_name, read_optional_name
from bpmn_schedule.scheduler import control, extras, intervening, queue, status
from bpmn_schedule.scheduler.commands import Acting, Reference
from bpmn_schedule.scheduler.ledger import Ledger
from bpmn_schedule.scheduler.paging import paged, read_limit
from bpmn_schedule.scheduler.queue import Why
from bpmn_schedule.scheduler.status import Limit
from bpmn_schedule.scheduler.summaries import TaskSummary, summarize_tasks
from bpmn_schedule.storage import instances, listings, schedules
from bpmn_schedule.storage.database import Joinable
from bpmn_schedule.storage.transaction import Transaction
from bpmn_schedule.timing import moment
from bpmn_schedule.timing.values import read_choice, read_integer


class Operating(Acting):
    """The part of a Scheduler that a running step does not have."""

    def schedules(
        self,
        *,
        state: str | None = None,
        key: str | None = None,
        name: str | None = None,
        process: str | None = None,
        linked_resource: str | None = None,
        instance: str | None = None,
        task: str | None = None,
        event: str | None = None,
        limit: int | None = None,
        after: str | None = None,
        newest_first: bool = False,
        connection: "Joinable | None" = None,
    ) -> Iterator[Schedule]:
        """Those that match every filter, oldest first. `instance` is their creator; `after` is the last id seen."""
        state = None if state is None else read_choice(state, "state", [state.value for state in ScheduleState])
        if task and event:
            raise invalid("event", event, "cannot be given beside task: no schedule has both.")
        given = {"name": name, "process": process, "linked_resource": linked_resource, "creator": instance}
        filters = {column: read_optional_name(value, column) for column, value in given.items()}
        filters |= {"kind": "task" if task else event and "event", "target": read_optional_name(task or event, "task")}
        key = read_optional_name(key, "key")

        def fetch(tx: Transaction, page: listings.Page) -> list[Schedule]:
            records = listings.schedule_page(tx, page, state, key, **filters)
            unfinished = Ledger(self.core, tx.now, tx).unfinished(records)
            return [Schedule(record, self.core.codec, _unfinished=record.id in unfinished) for record in records]

        return paged(self.core.database, fetch, limit, after, newest_first, connection)

    def tasks(self) -> list[TaskSummary]:
        """Totals for each task that has schedules or history. It reads all of both, so it is not for a probe."""
        return self.core.database.read(summarize_tasks)

    def changes(self, schedule: Reference, limit: int = 100) -> list[Change]:
        """Who paused, resumed, changed or cancelled a schedule, newest first."""
        rows = self.core.database.read(partial(schedules.changes, id=self.get(schedule).id, most=read_limit(limit)))
        return [Change(moment(time), what, by) for time, what, by in rows]

    def backfill(
        self,
        schedule: Reference,
        start: datetime | date | str,
        end: datetime | date | str,
        *,
        force: bool = False,
        by: str | None = None,
        connection: "Joinable | None" = None,
    ) -> list[Firing]:
        """Queue, in order, the times of a past range that have not fired. A bare `end` date covers its day."""
        caller = self._as(None, by)
        return self._apply(
            lambda ledger: extras.backfill(
                ledger, ledger.find(schedule, caller), start, end, caller.actor, force=force
            ),
            connection,
        )

    def repair(self, schedule: Reference, *, by: str | None = None, connection: "Joinable | None" = None) -> Schedule:
        """Let a parked schedule fire again, once whatever made its row unreadable is mended."""
        return self._control(control.unpark, schedule, self._as(None, by), connection)

    def firings(
        self,
        *,
        schedule: Reference | None = None,
        state: str | None = None,
        instance: str | None = None,
        parent: str | None = None,
        deliveries: bool = False,
        limit: int | None = None,
        after: str | None = None,
        newest_first: bool = False,
        connection: "Joinable | None" = None,
    ) -> Iterator[Firing]:
        """Schedules' firings, oldest first. With `deliveries`, also the deliveries of events and what was started or
        sent by hand; those are always among the waiting and the failed, and those of a `parent` or an `instance`.
        """
        state = None if state is None else read_choice(state, "state", [state.value for state in FiringState])
        filters = {
            "schedule_id": None if schedule is None else self.get(schedule, connection=connection).id,
            "instance_id": read_optional_name(instance, "instance"),
            "parent_id": read_optional_name(parent, "parent"),
        }
        deliveries = deliveries or bool(instance or parent) or state in ("waiting", "failed")

        def fetch(tx: Transaction, page: listings.Page) -> list[Firing]:
            return queue.views(self.core, tx, listings.firing_page(tx, page, state, deliveries=deliveries, **filters))

        return paged(self.core.database, fetch, limit, after, newest_first, connection)

    def queue(self, *, process: str | None = None, limit: int | None = None) -> Iterator[Firing]:
        """All that waits: starts in the order in which they will be admitted, then the rest."""
        return islice(queue.in_order(self.core, read_optional_name(process, "process")), read_limit(limit))

    def why(self, firing: Firing | str) -> Why:
        id = _firing_id(firing)
        return self.core.database.read(lambda tx: queue.explain(self.core, tx, queue.find(tx, id)))

    def retry(self, firing: Firing | str, *, connection: "Joinable | None" = None) -> Firing:
        """Queue a failed firing again, or end a waiting one's back-off."""
        return self._intervene(intervening.retry, "retried", _firing_id(firing), connection)

    def discard(self, firing: Firing | str, *, connection: "Joinable | None" = None) -> Firing:
        """Cancel one waiting or failed firing. Its schedule goes on."""
        return self._intervene(intervening.discard, "discarded", _firing_id(firing), connection)

    def _intervene(
        self, act: Callable[[Ledger, Any], None], verb: str, id: str, connection: "Joinable | None"
    ) -> Firing:
        def work(ledger: Ledger) -> Firing:
            record = intervening.lock_for_operator(ledger, id, verb)
            act(ledger, record)
            return ledger.read(partial(queue.views, self.core, records=[record]))[0]

        return self._apply(work, connection)

    def set_limit(
        self, maximum: int | None, process: str | None = None, *, connection: "Joinable | None" = None
    ) -> None:
        """Limit the open instances of a process, or of all. None lifts the limit; 0 holds every start."""
        maximum = None if maximum is None else read_integer(maximum, "limit", 0, 10**9)
        name = read_optional_name(process, "process") or instances.OVERALL

        def work(tx: Transaction) -> None:
            instances.set_limit(tx, name, maximum)
            self.core.wake(tx)

        self.core.database.write(work, connection)

    def limits(self) -> list[Limit]:
        return self.core.database.read(status.limits)


def _firing_id(firing: Firing | str) -> str:
    return read_name(firing.id if isinstance(firing, Firing) else firing, "firing")

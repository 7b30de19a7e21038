"""Filtered pages of schedules, firings and instances, and the counts that operators ask for.

A page continues after an id, so its cost does not grow with the rows before it.
"""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Final

from sqlalchemy import ColumnElement, Select, Table, and_, case, false, func, null, or_, select, true, tuple_

from bpmn_schedule.model.firing import DONE, RUNNING, FiringRecord
from bpmn_schedule.model.instance import STARTING, InstanceRecord
from bpmn_schedule.model.schedule import ACTIVE, COMPLETED, ScheduleRecord
from bpmn_schedule.storage import firings, instances, leases, schedules
from bpmn_schedule.storage.dialects import Among
from bpmn_schedule.storage.tables import firing, instance, key, schedule
from bpmn_schedule.storage.transaction import Transaction

# A schedule with no time left is stored as completed, but is active while a firing of it has not ended.
_ITS_OWN = firing.c.schedule_id == schedule.c.id, firing.c.parent_id.is_(None)
_RUNNING = select(firing.c.id).where(firing.c.id == schedule.c.last_firing, firing.c.ended_at.is_(None))
_WAITING = select(firing.c.id).where(firings.IS_WAITING, *_ITS_OWN).limit(1)
# PostgreSQL takes a bare IS NULL to be rare, and would then test every completed schedule before sorting them.
FIRINGS_ENDED: Final = case(
    (and_(_RUNNING.scalar_subquery().is_(None), _WAITING.scalar_subquery().is_(None)), true()), else_=false()
)
# A waiting firing that nothing but its turn holds back.
IN_LINE: Final = and_(
    firings.IS_WAITING,
    firing.c.retry_at.is_(None),
    ~firing.c.paused,
    or_(firing.c.blocker.is_(None), ~firing.c.overlapping),
)


@dataclass(frozen=True, slots=True)
class Page:
    size: int
    after: str | None = None
    newest_first: bool = False

    def of(self, statement: Select[*tuple[Any, ...]], id: ColumnElement[str]) -> Select[*tuple[Any, ...]]:
        if self.after is not None:
            statement = statement.where(id < self.after if self.newest_first else id > self.after)
        return statement.order_by(id.desc() if self.newest_first else id).limit(self.size)

    def merge(self, records: list[ScheduleRecord]) -> list[ScheduleRecord]:
        by_id = {record.id: record for record in records}
        return [by_id[id] for id in sorted(by_id, reverse=self.newest_first)[: self.size]]


def _equal(table: Table, filters: dict[str, str | None]) -> list[ColumnElement[bool]]:
    return [table.c[name] == value for name, value in filters.items() if value is not None]


def schedule_page(
    tx: Transaction, page: Page, state: str | None, key_name: str | None, **filters: str | None
) -> list[ScheduleRecord]:
    def records(statement: Select[*tuple[Any, ...]], **parameters: Any) -> list[ScheduleRecord]:
        return list(starmap(ScheduleRecord, tx.execute(statement, parameters).all()))

    matching = schedules.SELECT.where(*_equal(schedule, filters))
    if key_name is not None:
        matching = matching.where(schedule.c.id.in_(select(key.c.schedule_id).where(key.c.name == key_name)))
    if state not in (ACTIVE, COMPLETED):
        return records(page.of(matching.where(*_equal(schedule, {"state": state})), schedule.c.id))

    spent = matching.where(schedule.c.state == COMPLETED)
    if state == COMPLETED:
        return records(page.of(spent.where(FIRINGS_ENDED), schedule.c.id))
    with_firing = spent.join(firing, _ITS_OWN[0]).where(_ITS_OWN[1])
    found = records(page.of(matching.where(schedule.c.state == ACTIVE), schedule.c.id))
    ids = with_firing.with_only_columns(firing.c.schedule_id)
    waiting_ids = tx.execute(page.of(ids.where(firings.IS_WAITING).distinct(), firing.c.schedule_id)).scalars().all()
    running = select(firing.c.schedule_id).where(Among(firing.c.id, "ids"), firing.c.state == RUNNING, _ITS_OWN[1])
    if running_ids := set(tx.execute(running, {"ids": leases.leased_firings(tx)}).scalars()) - {None}:
        found += records(page.of(spent.where(Among(schedule.c.id, "ids")), schedule.c.id), ids=running_ids)
    return page.merge(found + schedules.fetch(tx, waiting_ids))


def firing_page(
    tx: Transaction, page: Page, state: str | None, *, deliveries: bool, **filters: str | None
) -> list[FiringRecord]:
    statement, parameters = firings.SELECT.where(*_equal(firing, filters)), {}
    if not deliveries:
        statement = statement.where(firing.c.parent_id.is_(None), firing.c.schedule_id.is_not(None))
    if state == RUNNING:
        statement, parameters = statement.where(Among(firing.c.id, "ids")), {"ids": leases.leased_firings(tx)}
    if state is not None:
        statement = statement.where((firing.c.state if state in (RUNNING, DONE) else firing.c.shelf) == state)
    return list(starmap(FiringRecord, tx.execute(page.of(statement, firing.c.id), parameters).all()))


def instance_page(tx: Transaction, page: Page, **filters: str | None) -> list[InstanceRecord]:
    statement = instances.SELECT.where(instance.c.state != STARTING, *_equal(instance, filters))
    return list(starmap(InstanceRecord, tx.execute(page.of(statement, instance.c.id)).all()))


def lane_page(tx: Transaction, lane: str, after: tuple[int, str] | None, size: int) -> list[FiringRecord]:
    """The ready firings of one lane, in the order in which they will run."""
    statement = firings.SELECT.where(firing.c.ready_lane == lane)
    if after is not None:
        statement = statement.where(tuple_(firing.c.scheduled_time, firing.c.id) > after)
    return list(starmap(FiringRecord, tx.execute(statement.order_by(firing.c.scheduled_time, firing.c.id).limit(size))))


def due_soonest(tx: Transaction, lane: str, until: int, most: int) -> list[ScheduleRecord]:
    statement = schedules.SELECT.where(schedule.c.due_lane == lane, schedule.c.due <= until)
    return list(starmap(ScheduleRecord, tx.execute(statement.order_by(schedule.c.due).limit(most))))


def _count(tx: Transaction, rows: Select[*tuple[Any, ...]], most: int | None, **parameters: Any) -> int:
    count: int = tx.execute(select(func.count()).select_from(rows.limit(most).subquery()), parameters).scalar_one()
    return count


def count_ahead(tx: Transaction, record: FiringRecord, higher: Collection[str], level: Collection[str]) -> int:
    """How many starts will be admitted before this one, given the lanes of higher and of equal priority."""
    rivals = select(firing.c.id).where(IN_LINE, Among(firing.c.lane, "lanes"))
    earlier = rivals.where(tuple_(firing.c.scheduled_time, firing.c.id) < (record.scheduled_time, record.id))
    return (_count(tx, rivals, None, lanes=higher) if higher else 0) + _count(tx, earlier, None, lanes=level)


def count_firings(tx: Transaction, state: str, most: int | None = None) -> int:
    """How many firings are waiting or failed, counting no further than `most`."""
    return _count(tx, select(null()).where(firing.c.shelf == state), most)


def count_instances(tx: Transaction, state: str, most: int | None = None) -> int:
    return _count(tx, select(instance.c.id).where(instance.c.state == state), most)


def count_schedules(tx: Transaction, state: str, most: int | None = None) -> int:
    return _count(tx, select(schedule.c.id).where(schedule.c.state == state), most)

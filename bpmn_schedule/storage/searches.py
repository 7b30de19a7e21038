"""Finding schedules by what people remember of them, and waiting firings by their trouble."""

from collections.abc import Sequence
from itertools import starmap
from typing import Any, Final, NamedTuple

from sqlalchemy import ColumnElement, and_, func, or_, select, tuple_

from bpmn_schedule.model.action import EVENT, START, SUBSCRIBER
from bpmn_schedule.model.firing import FiringRecord
from bpmn_schedule.model.schedule import ACTIVE, COMPLETED, ScheduleRecord
from bpmn_schedule.storage import firings, schedules
from bpmn_schedule.storage.listings import FIRINGS_ENDED, IN_LINE, Page
from bpmn_schedule.storage.tables import firing, key, schedule
from bpmn_schedule.storage.transaction import Transaction

INDEXED: Final = ("name", "key", "linked_resource", "process")
_LAST_CHARACTER = "\U0010ffff"
_SELECTIONS: Final = {
    "retrying": and_(firing.c.retry_at.is_not(None), firing.c.error.is_not(None)),
    "undelivered": firing.c.kind.in_([EVENT, SUBSCRIBER]),
    "not ready to start": or_(firing.c.kind != START, firing.c.ready_lane.is_(None)),
}


class Prefix(NamedTuple):
    field: str
    text: str

    def matches(self, column: ColumnElement[str]) -> ColumnElement[bool]:
        return and_(column >= self.text, column <= self.text + _LAST_CHARACTER)


def narrowing(state: str | None, filters: dict[str, str | None]) -> list[ColumnElement[bool]]:
    conditions = [schedule.c[name] == value for name, value in filters.items() if value is not None]
    spent = schedule.c.state == COMPLETED
    if state == ACTIVE:
        conditions.append(or_(schedule.c.state == ACTIVE, and_(spent, ~FIRINGS_ENDED)))
    elif state is not None:
        conditions.append(and_(spent, FIRINGS_ENDED) if state == COMPLETED else schedule.c.state == state)
    return conditions


def id_before_newest(tx: Transaction, count: int) -> str:
    """The id of the newest schedule that is not among the newest `count`, or empty text."""
    return tx.execute(select(schedule.c.id).order_by(schedule.c.id.desc()).offset(count).limit(1)).scalar() or ""


def containing(
    tx: Transaction, text: str, floor: str, page: Page, conditions: Sequence[ColumnElement[bool]]
) -> list[ScheduleRecord]:
    """The schedules newer than `floor` with this text anywhere in a name. No index helps, so each one is read."""
    columns = [schedule.c[name] for name in (*INDEXED, "target")]
    # SQLite folds only ASCII, so the text is also looked for as it was typed.
    anywhere = or_(
        *(func.lower(column).contains(text.lower(), autoescape=True) for column in columns),
        *(column.contains(text, autoescape=True) for column in columns if not text.isascii()),
    )
    statement = schedules.SELECT.where(schedule.c.id > floor, anywhere, *conditions)
    return list(starmap(ScheduleRecord, tx.execute(page.of(statement, schedule.c.id))))


def beginning_with(
    tx: Transaction,
    prefix: Prefix,
    ceiling: str,
    after: tuple[str, str] | None,
    size: int,
    conditions: Sequence[ColumnElement[bool]],
) -> list[tuple[tuple[str, str], ScheduleRecord]]:
    """The schedules no newer than `ceiling`, in the order of the field's index, each with its place in that index."""
    statement: Any = schedules.SELECT
    order = (key.c.name, key.c.scope) if prefix.field == "key" else (schedule.c[prefix.field], schedule.c.id)
    if prefix.field == "key":
        statement = statement.join(key, key.c.schedule_id == schedule.c.id)
    # The concatenation keeps the planner off the primary key, by which nearly every row would qualify.
    statement = statement.where(prefix.matches(order[0]), schedule.c.id + "" <= ceiling, *conditions)
    if after is not None:
        statement = statement.where(tuple_(*order) > after)
    statement = statement.add_columns(order[0].label("value"), order[1].label("tie")).order_by(*order).limit(size)
    return [((row[-2], row[-1]), ScheduleRecord(*row[:-2])) for row in tx.execute(statement)]


def waiting(tx: Transaction, selection: str, page: Page, target: str | None = None) -> list[FiringRecord]:
    statement = firings.SELECT.where(firings.IS_WAITING, _SELECTIONS[selection])
    if target is not None:
        statement = statement.where(firing.c.target == target)
    return list(starmap(FiringRecord, tx.execute(page.of(statement, firing.c.id))))


def starts_in_line(tx: Transaction, most: int) -> list[tuple[str, int, str]]:
    """The lane, time and id of starts that have a place in the queue, in no order."""
    statement = select(firing.c.lane, firing.c.scheduled_time, firing.c.id).where(IN_LINE, firing.c.kind == START)
    return [(lane, time, id) for lane, time, id in tx.execute(statement.limit(most))]

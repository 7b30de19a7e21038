"""The starts that wait only for an earlier start of their own schedule, and so have a place in the queue."""

from collections.abc import Collection
from itertools import starmap

from sqlalchemy import tuple_

from bpmn_schedule.model.firing import FiringRecord
from bpmn_schedule.storage import firings
from bpmn_schedule.storage.dialects import Among
from bpmn_schedule.storage.tables import firing
from bpmn_schedule.storage.transaction import Transaction

_PLACE = (firing.c.scheduled_time, firing.c.id)
_FOLLOWERS = firings.SELECT.where(
    firing.c.blocker.is_not(None), ~firing.c.paused, ~firing.c.overlapping, Among(firing.c.lane, "lanes")
).order_by(*_PLACE)


def page(tx: Transaction, lanes: Collection[str], after: tuple[int, str] | None, size: int) -> list[FiringRecord]:
    statement = _FOLLOWERS if after is None else _FOLLOWERS.where(tuple_(*_PLACE) > after)
    return list(starmap(FiringRecord, tx.execute(statement.limit(size), {"lanes": lanes})))

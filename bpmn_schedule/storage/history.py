"""Firings in the order of their scheduled time, without the index on it that would slow every task.

A firing's id begins with the moment at which it was stored, which is its scheduled time or soon after. So a range of
times is a range of ids. A small index has the exceptions: firings that were stored late, and runs of skips, whose time
moves on with each skip.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, literal_column, select, tuple_

from bpmn_schedule.model.firing import FiringRecord, FiringState
from bpmn_schedule.model.ids import id_floor
from bpmn_schedule.storage import firings, shelves
from bpmn_schedule.storage.dialects import MARIADB, Among
from bpmn_schedule.storage.listings import firings_matching
from bpmn_schedule.storage.tables import LATE_AFTER_MS, STORED_LATE, firing
from bpmn_schedule.storage.transaction import Transaction

_TIME = firing.c.scheduled_time
_LATEST_FIRST = _TIME.desc(), firing.c.id.desc()
# Looking this far past a page steps over a few backfilled firings, whose early times would bound nothing.
_SPARE = 200

# A scheduled time and an id.
_Place = tuple[int, str]
_Places = Select[*tuple[Any, ...]]


class HistoryFilter(NamedTuple):
    state: str | None
    process: str | None
    since: int | None
    until: int | None
    deliveries: bool
    columns: dict[str, str | None]


def latest(tx: Transaction, wanted: HistoryFilter, before: _Place | None, size: int) -> list[FiringRecord]:
    rows, parameters = firings_matching(tx, wanted.state, deliveries=wanted.deliveries, **wanted.columns)
    places = rows.with_only_columns(_TIME, firing.c.id)
    if wanted.since is not None:
        places = places.where(wanted.since <= _TIME)
    if wanted.until is not None:
        places = places.where(wanted.until >= _TIME)
    if before:
        places = places.where(tuple_(_TIME, firing.c.id) < before)

    def read(statement: _Places) -> list[_Place]:
        return [(time, id) for time, id in tx.execute(statement, parameters)]

    narrow = any(wanted.columns.values()) or wanted.state == FiringState.RUNNING
    if wanted.process and not narrow and tx.family != MARIADB:
        # Each of these is a stretch of an index, already in order.
        places = places.where(*shelves.not_tasks(tx.family)).order_by(firing.c.shelf.desc(), *_LATEST_FIRST).limit(size)
        stretches = shelves.of_process(tx, wanted.process, wanted.state)
        found = [
            place
            for shelf, lane in stretches
            for place in read(places.where(firing.c.shelf == shelf, firing.c.lane == lane))
        ]
    else:
        if wanted.process:
            places = places.where(Among(firing.c.lane, "lanes"))
            parameters["lanes"] = {each.lane for each in shelves.of_process(tx, wanted.process, wanted.state)}
        found = _by_id(read, tx.family, places, wanted, before[0] if before else wanted.until, size)
    records = firings.fetch(tx, [id for _, id in sorted(set(found), reverse=True)[:size]])
    return sorted(records, key=lambda record: (record.scheduled_time, record.id), reverse=True)


def _by_id(
    read: Callable[[_Places], list[_Place]],
    family: str,
    places: _Places,
    wanted: HistoryFilter,
    top: int | None,
    size: int,
) -> list[_Place]:
    """A sample of the last ids gives a time below which nothing can be on the page, and so a range of ids to sort."""

    def stored_from(time: int | None) -> list[ColumnElement[bool]]:
        return [] if time is None else [time <= _TIME, firing.c.id >= id_floor(time)]

    def last(*where: ColumnElement[bool]) -> list[_Place]:
        return read(places.where(*where).order_by(*_LATEST_FIRST).limit(size))

    bottom = wanted.since
    sample = places.where(*stored_from(bottom)).order_by(firing.c.id.desc()).limit(size + _SPARE)
    found = read(sample if top is None else sample.where(firing.c.id < id_floor(top + 1000)))
    if top is not None or len(found) == size + _SPARE:
        if len(found) >= size:
            bottom, _ = lowest = sorted(found)[-size]
            places = places.where(tuple_(_TIME, firing.c.id) >= lowest)
        if top is None or family not in STORED_LATE:
            found = last(*stored_from(bottom))
        else:
            is_late: ColumnElement[bool] = literal_column(STORED_LATE[family])
            late = select(firing.c.id).where(is_late, _TIME.between(bottom or -(2**62), top)).correlate(None)
            found = last(*stored_from(bottom), firing.c.id < id_floor(top + (LATE_AFTER_MS + 1) * 1000))
            found += last(firing.c.id.in_(late))
    if bottom is None or wanted.state not in (None, FiringState.SKIPPED):
        return found
    if wanted.columns["schedule_id"]:
        # One schedule's skips have an index of their own.
        return found + last(firing.c.shelf == FiringState.SKIPPED.value, bottom <= _TIME)
    return found + last(shelves.runs_of_skips(family, bottom, top))

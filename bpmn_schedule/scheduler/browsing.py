"""Pages of schedules and firings for people to look through, each with the cursor of the next."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any, Final, Generic, TypeVar

import orjson

from bpmn_schedule.errors import ScheduleError, invalid
from bpmn_schedule.model.firing import Firing
from bpmn_schedule.model.schedule import Schedule, ScheduleRecord, ScheduleState
from bpmn_schedule.model.values import read_name, read_optional_name
from bpmn_schedule.scheduler import control, queue, rescheduling
from bpmn_schedule.scheduler.core import Core
from bpmn_schedule.scheduler.ledger import Ledger
from bpmn_schedule.scheduler.request import Caller
from bpmn_schedule.scheduler.scheduler import Scheduler
from bpmn_schedule.storage import schedules as stored
from bpmn_schedule.storage import searches
from bpmn_schedule.storage.listings import Page
from bpmn_schedule.storage.searches import Prefix
from bpmn_schedule.storage.transaction import Transaction
from bpmn_schedule.timing import Timing
from bpmn_schedule.timing.values import read_choice

_T = TypeVar("_T")

# So many of the newest schedules are searched for text anywhere; the rest only for what an index can find.
SEARCHED_IN_FULL: Final = 2000
# What reading a malformed row can raise.
UNREADABLE: Final = (ScheduleError, ValueError, TypeError, LookupError, ArithmeticError)


@dataclass(frozen=True, slots=True)
class Slice(Generic[_T]):
    items: list[_T]
    next: str | None = None


def write_cursor(*parts: str | int) -> str:
    return urlsafe_b64encode(orjson.dumps(parts)).decode()


def read_cursor(cursor: str, *kinds: type) -> list[Any]:
    with suppress(ValueError, TypeError):
        parts = orjson.loads(urlsafe_b64decode(cursor))
        fit = all(abs(part) < 2**62 if type(part) is int else "\0" not in part for part in parts)
        if fit and tuple(map(type, parts)) == kinds:
            return list(parts)
    raise invalid("cursor", cursor, "is not one that this list gave. Begin again from the first page.")


def _by_id(found: list[Any], size: int) -> Slice[Any]:
    return Slice(found[:size], found[size - 1].id if len(found) > size else None)


def newest(rows: Callable[..., Iterable[_T]], size: int, cursor: str | None, **filters: object) -> Slice[_T]:
    """One page of any of the scheduler's lists."""
    given = {name: value for name, value in filters.items() if value}
    return _by_id(list(rows(limit=size + 1, after=cursor or None, newest_first=True, **given)), size)


def troubled(core: Core, trouble: str, size: int, cursor: str | None) -> Slice[Firing]:
    page = Page(size + 1, read_optional_name(cursor or None, "cursor"))
    return _by_id(core.database.read(lambda tx: queue.views(core, tx, searches.troubled(tx, trouble, page))), size)


def upcoming_if_readable(scheduler: Scheduler, schedule: Schedule, count: int = 5) -> list[datetime]:
    try:
        return scheduler.upcoming(schedule, count)
    except UNREADABLE:
        return []


def upcoming_after_change(core: Core, id: str, timing: Timing, count: int) -> list[datetime]:
    """The next times that a schedule would have if it were given this timing now. Nothing is stored."""

    def rehearse(tx: Transaction) -> list[datetime]:
        ledger = Ledger(core, tx.now, None, tx.read)
        rescheduling.reschedule(ledger, id, timing, {}, Caller())
        return control.upcoming(ledger, ledger.find(id, Caller()), count)

    return core.database.read(rehearse)


def _views(core: Core, tx: Transaction, records: list[ScheduleRecord]) -> list[Schedule]:
    unfinished = Ledger(core, tx.now, tx).unfinished(records)
    return [Schedule(record, core.codec, _unfinished=record.id in unfinished) for record in records]


def schedules_of(core: Core, firings: Iterable[Firing]) -> dict[str, Schedule]:
    ids = {firing.schedule_id for firing in firings if firing.schedule_id}
    return {each.id: each for each in core.database.read(lambda tx: _views(core, tx, stored.fetch(tx, ids)))}


def schedules(
    scheduler: Scheduler, text: str, state: str | None, filters: Mapping[str, str | None], size: int, cursor: str | None
) -> Slice[Schedule]:
    """The schedules that match every exact filter and, if there is `text`, a search for it."""
    if not text.strip():
        return newest(scheduler.schedules, size, cursor, state=state, **filters)
    exact = {
        "creator" if name == "instance" else name: read_optional_name(value or None, name)
        for name, value in filters.items()
    }
    state = read_choice(state, "state", [each.value for each in ScheduleState]) if state else None
    core, search = scheduler.core, partial(_search, read_name(text, "q"), state, exact, size + 1, cursor)

    def read(tx: Transaction) -> Slice[Schedule]:
        found = list(islice(search(tx), size + 1))
        following = write_cursor(*found[size - 1][0]) if len(found) > size else None
        return Slice(_views(core, tx, [record for _, record in found[:size]]), following)

    return core.database.read(read)


def _search(
    text: str, state: str | None, exact: dict[str, str | None], size: int, cursor: str | None, tx: Transaction
) -> Iterator[tuple[tuple[str, int, str, str], ScheduleRecord]]:
    """The newest schedules that contain the text, then older ones field by field, each with the cursor after it."""
    conditions = searches.narrowing(state, exact)
    if cursor:
        floor, stage, value, tie = read_cursor(cursor, str, int, str, str)
    else:
        if not conditions and (same_id := stored.fetch(tx, [text])):
            yield ("", 0, "", ""), same_id[0]
            return
        floor, stage, value, tie = searches.id_before_newest(tx, SEARCHED_IN_FULL), -1, "", ""
    if stage < 0:
        for record in searches.containing(tx, text, floor, Page(size, tie or None, newest_first=True), conditions):
            yield (floor, -1, "", record.id), record
    spellings = dict.fromkeys((text, text.lower(), text.capitalize(), text.title(), text.upper()))
    prefixes = [Prefix(field, spelling) for field in searches.INDEXED for spelling in spellings] if floor else []
    used = searches.in_use(tx, prefixes) if prefixes else set()
    for number, prefix in enumerate(prefixes):
        if number < stage or prefix not in used:
            continue
        after = (value, tie) if number == stage else None
        while rows := searches.beginning_with(tx, prefix, floor, after, size, conditions):
            for after, record in rows:
                if not any((getattr(record, seen.field) or "").startswith(seen.text) for seen in prefixes[:number]):
                    yield (floor, number, *after), record
            if len(rows) < size:
                break

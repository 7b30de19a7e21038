"""A page of the queue, with the place of each start that waits at a limit."""

from collections import Counter
from dataclasses import dataclass
from typing import Final

from bpmn_schedule.model.action import START
from bpmn_schedule.model.firing import Firing, FiringRecord, Reason
from bpmn_schedule.model.lanes import read_lane
from bpmn_schedule.model.values import read_optional_name
from bpmn_schedule.scheduler import queue
from bpmn_schedule.scheduler.admission import glance_at_room
from bpmn_schedule.scheduler.browsing import Slice, read_cursor, write_cursor
from bpmn_schedule.scheduler.core import Core
from bpmn_schedule.storage import followers, instances, leases, listings, searches
from bpmn_schedule.storage.instances import OVERALL
from bpmn_schedule.storage.transaction import Transaction

# In a longer queue only the first page is numbered.
MOST_NUMBERED: Final = 2000
_HOLDERS_SHOWN = 5
# Where a start stands: its priority negated, its time and its id. All else that waits comes after, by id.
_Rank = tuple[int, int, str]
_REST = 10**9


@dataclass(frozen=True, slots=True)
class Place:
    firing: Firing
    position: int | None


def read(core: Core, process: str | None, size: int, cursor: str | None) -> Slice[Place]:
    process = read_optional_name(process or None, "process")
    level, time, id = read_cursor(cursor, int, int, str) if cursor else (-_REST, 0, "")

    def work(tx: Transaction) -> Slice[Place]:
        ranked = _after(tx, process, (level, time, id), size + 1)
        records = [record for _, record in ranked[:size]]
        firings = queue.views(core, tx, records)
        at_limit = [firing for firing in firings if firing.reason is Reason.LIMIT]
        positions = _positions(tx, at_limit, [] if cursor else records) if at_limit else {}
        following = write_cursor(*ranked[size - 1][0]) if len(ranked) > size else None
        return Slice([Place(firing, positions.get(firing.id)) for firing in firings], following)

    return core.database.read(work)


def holders(core: Core, processes: list[str | None]) -> dict[str | None, list[str]]:
    """The first few instances that hold the slots of each limit. None is the overall one."""
    return core.database.read(
        lambda tx: {process: instances.holders(tx, process or OVERALL, _HOLDERS_SHOWN) for process in processes}
    )


def _after(tx: Transaction, process: str | None, after: _Rank, size: int) -> list[tuple[_Rank, FiringRecord]]:
    levels: dict[int, list[str]] = {}
    for text in leases.heads(tx).firings:
        if (lane := read_lane(text)).family == START and process in (None, lane.name):
            levels.setdefault(-lane.priority, []).append(text)
    found: list[tuple[_Rank, FiringRecord]] = []
    for level, lanes in sorted(levels.items()):
        if level >= after[0] and len(found) < size:
            since = after[1:] if level == after[0] else None
            records = followers.page(tx, lanes=lanes, after=since, size=size)
            records += [record for text in lanes for record in listings.lane_page(tx, text, since, size)]
            found += [((level, record.scheduled_time, record.id), record) for record in records]
    if len(found) < size:
        page = listings.Page(size - len(found), after[2] if after[0] == _REST else None)
        rest = searches.out_of_line(tx, [text for lanes in levels.values() for text in lanes], process, page)
        found += [((_REST, 0, record.id), record) for record in rest]
    return sorted(found, key=lambda pair: pair[0])[:size]


def _positions(tx: Transaction, at_limit: list[Firing], first_page: list[FiringRecord]) -> dict[str, int]:
    """One reading of the line serves every row."""
    line = searches.starts_in_line(tx, leases.heads(tx).firings, MOST_NUMBERED + 1)
    if len(line) > MOST_NUMBERED:
        line = [(each.lane, each.scheduled_time, each.id) for each in first_page if each.kind == START]
    room = glance_at_room(tx, {firing.target for firing in at_limit})
    limit_of = {firing.id: room.full(firing.target) for firing in at_limit}
    ahead: Counter[str] = Counter()
    positions = {}
    for lane, _, id in sorted(line, key=lambda start: (-read_lane(start[0]).priority, *start[1:])):
        ahead[read_lane(lane).name] += 1
        ahead[OVERALL] += 1
        if (limit := limit_of.get(id)) is not None:
            positions[id] = ahead[limit]
    return positions

"""The queue: what waits, and why."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from heapq import merge
from itertools import groupby, islice

from bpmn_schedule.errors import NotFound, quote
from bpmn_schedule.model import lanes
from bpmn_schedule.model.action import START, SUBSCRIBER, TASK
from bpmn_schedule.model.firing import WAITING, Firing, FiringRecord, Reason, own_reason
from bpmn_schedule.scheduler.admission import describe_limit, glance_at_room
from bpmn_schedule.scheduler.core import Core
from bpmn_schedule.scheduler.paging import paged
from bpmn_schedule.storage import firings, followers, instances, leases, listings, registry
from bpmn_schedule.storage.transaction import Transaction


@dataclass(frozen=True, slots=True)
class Why:
    """Why a firing waits. `text` says it all in words."""

    firing: Firing
    reason: Reason | None
    text: str
    # For a start: its place among those that wait for the same limit, from 1, that limit, and up to 20 who hold it.
    position: int | None = None
    limit: int | None = None
    holders: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return self.text


def views(core: Core, tx: Transaction, records: Collection[FiringRecord]) -> list[Firing]:
    """Firings with their full reasons: a start that is ready to run may yet lack its process or a slot."""
    ready = [record for record in records if record.kind == START and record.state == WAITING]
    reasons: dict[str, Reason] = {}
    if processes := {record.target for record in ready}:
        room, known = glance_at_room(tx, processes), core.host.known(tx, processes) if core.host else processes
        for record in ready:
            if own_reason(record) in (Reason.WORKER, Reason.ORDER):
                if record.target not in known:
                    reasons[record.id] = Reason.UNKNOWN_PROCESS
                elif room.free(record.target) <= 0:
                    reasons[record.id] = Reason.LIMIT
    return core.firings(tx, records, reasons)


def in_order(core: Core, process: str | None) -> Iterator[Firing]:
    """Starts in the order in which they will be admitted, then the other waiting firings, oldest first."""
    database = core.database
    starts = sorted(
        (lane for lane in database.read(leases.heads).firings if _is_start_of(lanes.read_lane(lane), process)),
        key=lambda lane: -lanes.read_lane(lane).priority,
    )

    def pages(query: Callable[..., list[FiringRecord]], size: int) -> Iterator[FiringRecord]:
        after = None
        while page := database.read(partial(query, after=after, size=size)):
            yield from page
            after = (page[-1].scheduled_time, page[-1].id)

    def others(tx: Transaction, page: listings.Page) -> list[FiringRecord]:
        return listings.firing_page(tx, page, WAITING, deliveries=True, target=process)

    def records() -> Iterator[FiringRecord]:
        for _, group in groupby(starts, lambda lane: lanes.read_lane(lane).priority):
            level = list(group)
            ready = [pages(partial(listings.lane_page, lane=lane), 100) for lane in level]
            following = pages(partial(followers.page, lanes=level), 2000)
            yield from merge(*ready, following, key=lambda record: (record.scheduled_time, record.id))
        listed = set(starts)
        for record in paged(database, others, None, None, False):
            if record.lane not in listed or own_reason(record) not in (Reason.WORKER, Reason.ORDER):
                yield record

    remaining = records()
    while batch := list(islice(remaining, 100)):
        yield from database.read(partial(views, core, records=batch))


def _is_start_of(lane: lanes.Lane, process: str | None) -> bool:
    return lane.family == START and process in (None, lane.name)


def find(tx: Transaction, id: str, *, lock: bool = False) -> FiringRecord:
    for record in firings.fetch(tx, [id], lock=lock):
        return record
    raise NotFound(f"No firing has the id {quote(id)}. Check it against the queue or the history.", parameter="firing")


def explain(core: Core, tx: Transaction, record: FiringRecord) -> Why:
    (firing,) = views(core, tx, [record])
    if record.state != WAITING:
        return Why(firing, firing.reason, f"It is {record.state}{f': {record.error}' if record.error else ''}.")
    if firing.reason is Reason.LIMIT:
        return _explain_limit(tx, record, firing)
    open = [i.id for i in instances.started_by(tx, record.blocker) if i.ended_at is None] if record.blocker else []
    retry_at = firing.retry_at and firing.retry_at.replace(microsecond=0)
    texts = {
        Reason.PAUSED: "Its schedule is paused. It keeps its place until the schedule is resumed.",
        Reason.ORDER: f"It waits for firing {record.blocker} of the same schedule to go first.",
        Reason.OVERLAP: f"It waits for {f'instance {open[0]}' if open else f'firing {record.blocker}'} to end.",
        Reason.ERROR: f"Attempt {record.failures} failed: {record.error}. The next is at {retry_at}.",
        Reason.UNKNOWN_PROCESS: f"The process {record.target} is not deployed. It starts once it is.",
        Reason.CATCH: f"Instance {record.instance_id} is not ready for {record.target}. It is delivered once it is.",
    }
    text = texts.get(firing.reason or Reason.WORKER) or _explain_worker(tx, record)
    return Why(firing, firing.reason, text, holders=open)


def _explain_limit(tx: Transaction, record: FiringRecord, firing: Firing) -> Why:
    room = glance_at_room(tx, [record.target])
    full = room.full(record.target)
    if full is None:
        return Why(firing, Reason.WORKER, _explain_worker(tx, record))
    priority = lanes.read_lane(record.lane).priority
    rivals = [lane for lane in leases.heads(tx).firings if _is_start_of(lanes.read_lane(lane), full or None)]
    higher = [lane for lane in rivals if lanes.read_lane(lane).priority > priority]
    level = [lane for lane in rivals if lanes.read_lane(lane).priority == priority]
    position, holders = 1 + listings.count_ahead(tx, record, higher, level), instances.holders(tx, full, 20)
    text = describe_limit(full, room.limits[full], room.taken[full], holders)
    if failed := instances.count_failed(tx, full):
        text += f" Failed instances hold {failed:,} of the slots: mend or cancel them."
    text += f" It is number {position:,} in the queue."
    return Why(firing, Reason.LIMIT, text, position, room.limits[full], holders)


def _explain_worker(tx: Transaction, record: FiringRecord) -> str:
    live = [worker for worker in registry.workers(tx) if worker.expires_at >= tx.now]
    route = lanes.read_lane(record.lane).route
    if not live:
        return "It is ready, but no worker is running. Start one."
    if any(lanes.covers(worker.routes, route) for worker in live):
        return "It is ready, and waits for a free worker."
    needs = {TASK: f"the task {record.target}", SUBSCRIBER: f"the subscriber {record.recipient}"}
    return f"It is ready, but no running worker has {needs.get(record.kind, 'a host')}. Start one that does."

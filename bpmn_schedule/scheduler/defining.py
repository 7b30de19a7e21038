"""Creating schedules."""

from collections.abc import Sequence
from typing import NamedTuple

from bpmn_schedule.errors import ScheduleConflict, quote
from bpmn_schedule.model.action import START
from bpmn_schedule.model.due import plan
from bpmn_schedule.model.ids import ids_at, new_id
from bpmn_schedule.model.policy import load_policy
from bpmn_schedule.model.retiming import RULES
from bpmn_schedule.model.schedule import (
    CANCELLED,
    COMPLETED,
    Schedule,
    ScheduleRecord,
    shape_of,
)
from bpmn_schedule.scheduler import control
from bpmn_schedule.scheduler.core import Core
from bpmn_schedule.scheduler.definition import check_action, differences_from, lane_of, route_of, series_for
from bpmn_schedule.scheduler.ledger import Ledger
from bpmn_schedule.scheduler.request import Caller, Request
from bpmn_schedule.scheduler.rescheduling import redefine
from bpmn_schedule.scheduler.series import calendar_id
from bpmn_schedule.scheduler.signals import announce, send
from bpmn_schedule.storage import schedules
from bpmn_schedule.timing import Position, Series, Timing
from bpmn_schedule.timing.instants import SECOND


class _Shared(NamedTuple):
    """What one call need work out only once, however many of its schedules share it."""

    startable: set[tuple[str, str | None]]
    beginnings: dict[str, tuple[Series, Position]]


def create(ledger: Ledger, requests: Sequence[Request], caller: Caller) -> list[Schedule | None]:
    ids = ids_at(ledger.now)
    for request in requests:
        request.id = request.id or next(ids)
    if keys := {request.key: request.id for request in reversed(requests) if request.key and request.timing}:
        ledger.reserve(keys)
    shared = _Shared(set(), {})
    results = [_create(ledger, request, caller, shared) for request in requests]
    if ledger.tx is not None:
        announce(ledger.tx, ledger.core.signals.schedule_created, lambda: [s for s in results if s and s.created])
    return results


def is_one_insert(core: Core, request: Request) -> bool:
    """Whether creating it looks at no key, calendar, instance or process."""
    looks = request.key or request.owner or (request.kind == START and core.host)
    return not looks and request.timing is not None and request.timing.calendar is None


def insert_one(core: Core, request: Request, caller: Caller) -> Schedule:
    """Create what `is_one_insert`, which needs no transaction."""
    assert request.timing is not None
    now, series = core.database.now(), request.timing.series()
    request.id = new_id(now)
    record = _new_record(request, caller, route_of(request), series, series.first(now), now)
    schedules.insert_alone(core.database, record)
    created = Schedule(record, core.codec, created=True)
    if core.signals.schedule_created.receivers:
        send(core.signals.schedule_created, [created])
    for wake in core.wakers[:]:
        wake()
    return created


def _create(ledger: Ledger, request: Request, caller: Caller, shared: _Shared) -> Schedule | None:
    holder = None
    if request.key and (request.timing is None or ledger.keys[request.key] != request.id):
        holder = ledger.holder(request.key)
    if request.timing is None:
        control.cancel(ledger, [holder] if holder else [], caller.actor)
        return None
    if holder and not _is_finished(ledger, holder, caller):
        return _create_again(ledger, request, request.timing, holder, caller)

    route = check_action(ledger, request, caller, shared.startable)
    if (beginning := shared.beginnings.get(request.timing_text)) is None:
        series = series_for(ledger, request.timing)
        beginning = shared.beginnings[request.timing_text] = series, series.first(ledger.now)
    series, position = beginning
    if holder and holder.state == COMPLETED and request.timing.kind in RULES and not series.one_off:
        position = _after_predecessor(ledger, request.timing, position, holder)
    record = _new_record(request, caller, route, series, position, ledger.now)
    if calendar := request.timing.calendar:
        record.calendar = calendar_id(calendar)
    if request.key:
        record.key = request.key[0]
        ledger.point(request.key, record.id)
    ledger.add(record)
    return Schedule(record, ledger.core.codec, created=True)


def _new_record(
    request: Request, caller: Caller, route: str, series: Series, position: Position, now: int
) -> ScheduleRecord:
    record = ScheduleRecord(
        request.id,
        request.kind,
        request.target,
        request.recipient,
        request.data,
        route,
        request.timing_text,
        shape_of(series),
        None,
        request.policy,
        *position,
        series.count,
    )
    policy = load_policy(request.policy)
    record.lane, record.created_at = lane_of(record, policy.priority), now
    record.name, record.linked_resource, record.process = request.name, request.linked_resource, request.process
    record.owner, record.creator, record.element = request.owner, caller.instance, caller.element
    plan(record, policy, now)
    return record


def _after_predecessor(ledger: Ledger, timing: Timing, position: Position, predecessor: ScheduleRecord) -> Position:
    """A rule includes the current second, in which the key's last firing may be scheduling its successor."""
    ended = predecessor.ended_at or 0
    if position.nominal > ended:
        return position
    return series_for(ledger, timing).first(max(ledger.now, ended - ended % SECOND + SECOND))


def _is_finished(ledger: Ledger, record: ScheduleRecord, caller: Caller) -> bool:
    if record.state == COMPLETED:
        return record.id == caller.ending or not ledger.unfinished([record])
    return record.state == CANCELLED


def _create_again(ledger: Ledger, request: Request, timing: Timing, record: ScheduleRecord, caller: Caller) -> Schedule:
    differences = differences_from(record, request)
    if differences and request.if_exists == "error":
        hint = "" if record.owner else " If each record needs its own schedule, put the record's id in the key."
        raise ScheduleConflict(
            f"key {quote(record.key)} names schedule {record.id}, which differs in its {' and '.join(differences)}. "
            f"Set if_exists to 'keep' or 'update'.{hint}",
            parameter="key",
        )
    if differences and request.if_exists == "update":
        redefine(ledger, record, request, timing, caller, f"changed {', '.join(differences)}")
    return control.view(ledger, record)

"""Creating schedules and changing their definitions."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from typing import Any, NamedTuple

import orjson

from bpmn_schedule.errors import InvalidSchedule, InvalidState, ScheduleConflict, invalid, quote
from bpmn_schedule.model import lanes
from bpmn_schedule.model.action import EVENT, START, TASK, build_action
from bpmn_schedule.model.codec import to_json
from bpmn_schedule.model.due import plan
from bpmn_schedule.model.ids import ids_at
from bpmn_schedule.model.instance import OPEN
from bpmn_schedule.model.policy import POLICY_FIELDS, change_policy, default_policy, load_policy
from bpmn_schedule.model.retiming import retime
from bpmn_schedule.model.schedule import (
    CANCELLED,
    COMPLETED,
    ONE_OFF,
    Schedule,
    ScheduleRecord,
    shape_of,
    stored_timing,
)
from bpmn_schedule.scheduler import control
from bpmn_schedule.scheduler.core import Core
from bpmn_schedule.scheduler.ledger import Ledger
from bpmn_schedule.scheduler.request import LABELS, Caller, Request, read_timing, refuse_unknown
from bpmn_schedule.scheduler.series import calendar_id
from bpmn_schedule.scheduler.signals import announce
from bpmn_schedule.storage import firings
from bpmn_schedule.timing import Position, Series, Timing, parse_timing

# What a schedule keeps of its timing when it is given one of another kind.
KEPT_FIELDS = ("timezone", "calendar", "roll", "end_time")
_DATA_FIELDS = {EVENT: "payload", START: "inputs", TASK: "data"}


class _Shared(NamedTuple):
    """What one call need work out only once, however many of its schedules share it."""

    startable: set[tuple[str, str | None]]
    # The shape, calendar, first position and count of each timing.
    beginnings: dict[str, tuple[str, str | None, Position, int | None]]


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


def _create(ledger: Ledger, request: Request, caller: Caller, shared: _Shared) -> Schedule | None:
    holder = None
    if request.key and (request.timing is None or ledger.keys[request.key] != request.id):
        holder = ledger.holder(request.key)
    if request.timing is None:
        control.cancel(ledger, [holder] if holder else [], caller.actor)
        return None
    if holder and not _is_finished(ledger, holder, caller):
        return _create_again(ledger, request, request.timing, holder, caller)

    route, policy = _check_action(ledger, request, caller, shared.startable), load_policy(request.policy)
    if (beginning := shared.beginnings.get(request.timing_text)) is None:
        series, calendar = _series(ledger, request.timing), request.timing.calendar
        beginning = shape_of(series), calendar and calendar_id(calendar), series.first(ledger.now), series.count
        shared.beginnings[request.timing_text] = beginning
    shape, calendar, position, count = beginning
    record = ScheduleRecord(
        request.id,
        request.kind,
        request.target,
        request.recipient,
        request.data,
        route,
        request.timing_text,
        shape,
        calendar,
        request.policy,
        *position,
        count,
    )
    record.lane, record.created_at = _lane(record, policy.priority), ledger.now
    record.name, record.linked_resource, record.process = request.name, request.linked_resource, request.process
    record.owner, record.creator, record.element = request.owner, caller.instance, caller.element
    plan(record, policy, ledger.now)
    if request.key:
        record.key = request.key[0]
        ledger.point(request.key, record.id)
    ledger.add(record)
    return Schedule(record, ledger.core.codec, created=True)


def _lane(record: ScheduleRecord, priority: int) -> str:
    """A task's schedule is left to the workers that can run it."""
    return lanes.lane(priority, record.route if record.kind == TASK else lanes.ANY)


def _series(ledger: Ledger, timing: Timing) -> Series:
    return timing.series(ledger.calendars().get(timing.calendar) if timing.calendar else None)


def _is_finished(ledger: Ledger, record: ScheduleRecord, caller: Caller) -> bool:
    if record.state == COMPLETED:
        return record.id == caller.ending or not ledger.unfinished([record])
    return record.state == CANCELLED


def _check_action(ledger: Ledger, request: Request, caller: Caller, startable: set[tuple[str, str | None]]) -> str:
    """Refuse an action that could never be carried out, and return the route of its firings."""
    if request.kind == START:
        host, start = ledger.core.host, (request.target, request.recipient)
        if host and start not in startable and not caller.deploying:
            ledger.read(lambda tx: host.check_start(tx, *start))
            startable.add(start)
    if request.kind in (START, TASK):
        return lanes.route(request.kind, request.target)
    if request.recipient is None:
        return lanes.ANY
    if request.recipient == caller.instance and caller.process:
        return lanes.route(lanes.INSTANCE, caller.process)
    instance = ledger.instance(request.recipient)
    if instance is None or instance.state not in OPEN:
        raise invalid("to", request.recipient, "is not an open instance. Give a running instance's id, or 'all'.")
    return lanes.route(lanes.INSTANCE, instance.process)


def _differences(record: ScheduleRecord, request: Request) -> list[str]:
    def same_json(stored: str | None, given: str | None) -> bool:
        with suppress(ValueError):
            return stored == given or _sorted_json(stored) == _sorted_json(given)
        return False

    alike = {
        "timing": same_json(record.timing, request.timing_text),
        "action": (record.kind, record.target, record.recipient) == (request.kind, request.target, request.recipient),
        _DATA_FIELDS.get(request.kind, "data"): same_json(record.data, request.data),
        "options": record.policy == request.policy,
        "name": record.name == request.name,
        "linked_resource": record.linked_resource == request.linked_resource,
    }
    return [part for part, same in alike.items() if not same]


def _sorted_json(text: str | None) -> bytes:
    return orjson.dumps(orjson.loads(text or "null"), option=orjson.OPT_SORT_KEYS)


def _create_again(ledger: Ledger, request: Request, timing: Timing, record: ScheduleRecord, caller: Caller) -> Schedule:
    differences = _differences(record, request)
    if differences and request.if_exists == "error":
        hint = "" if record.owner else " If each record needs its own schedule, put the record's id in the key."
        raise ScheduleConflict(
            f"key {quote(record.key)} names schedule {record.id}, which differs in its {' and '.join(differences)}. "
            f"Set if_exists to 'keep' or 'update'.{hint}",
            parameter="key",
        )
    if differences and request.if_exists == "update":
        _redefine(ledger, record, request, timing, caller, f"changed {', '.join(differences)}")
    return control.view(ledger, record)


def reschedule(
    ledger: Ledger, reference: object, given: Timing | str | None, fields: dict[str, Any], caller: Caller
) -> Schedule:
    record = ledger.find(reference, caller)
    control.refuse_cancelled(record)
    if given is None and not fields:
        raise InvalidSchedule("There is nothing to change. Give a timing, or fields such as start_time.")
    if isinstance(given, str | bytes):
        timing = _parse_in_place_of(_readable_timing(record), given, fields)
    else:
        timing = stored_timing(record.timing) if given is None else read_timing(given)
    if timing is None:
        control.cancel(ledger, [record], caller.actor)
        return control.view(ledger, record)

    data_field = _DATA_FIELDS.get(record.kind, "")
    refuse_unknown(fields, (*timing.fields, *LABELS, *POLICY_FIELDS, *filter(None, [data_field])))
    timing = timing.replace(**{name: value for name, value in fields.items() if name in timing.fields})
    codec = ledger.core.codec
    data = fields[data_field] if data_field in fields else codec.decode(record.data)
    labels = {name: fields.get(name, getattr(record, name)) for name in LABELS}
    request = Request(codec, caller, timing, build_action(record.kind, record.target, record.recipient, data), labels)
    policy = {name: fields[name] for name in POLICY_FIELDS if name in fields}
    try:
        request.policy = change_policy(record.policy, record.kind, policy)
    except InvalidState:
        if not policy:
            raise
        # The stored options are unreadable, so those not given return to their defaults.
        request.policy = change_policy(default_policy(record.kind), record.kind, policy)
    if _differences(record, request) or record.error:
        _redefine(ledger, record, request, timing, caller, f"changed {', '.join(fields) or 'timing'}")
    return control.view(ledger, record)


def _readable_timing(record: ScheduleRecord) -> Timing | None:
    with suppress(InvalidState):
        return stored_timing(record.timing)
    return None


def _parse_in_place_of(old: Timing | None, text: str | bytes, fields: dict[str, Any]) -> Timing | None:
    """Text seldom names a zone, and dropping the old one would shift every firing without a word."""
    given = {name: fields[name] for name in (*KEPT_FIELDS, "dialect", "reference") if name in fields}
    kept = {name: value for name, value in (old.definition() if old else {}).items() if name in KEPT_FIELDS}
    while True:
        try:
            return parse_timing(text, **kept | given)
        except InvalidSchedule as error:
            # The text gives that field itself.
            if error.parameter in given or kept.pop(error.parameter or "", None) is None:
                raise


def _redefine(
    ledger: Ledger, record: ScheduleRecord, request: Request, timing: Timing, caller: Caller, what: str
) -> None:
    new_action = (record.kind, record.target, record.recipient) != (request.kind, request.target, request.recipient)
    # An instance that has ended cannot be given a re-armed schedule.
    recheck = new_action or (record.state == COMPLETED and request.kind == EVENT)
    route = _check_action(ledger, request, caller, set()) if recheck else record.route
    if record.state == COMPLETED and record.owner not in (None, caller.instance):
        owner = ledger.instance(str(record.owner))
        if owner is None or owner.state not in OPEN:
            raise InvalidState(f"Schedule {record.key or record.id} ended with its instance.", parameter="schedule")
    old, was_completed = _readable_timing(record), record.state == COMPLETED
    if timing != old:
        series = _series(ledger, timing)
        # Whatever is wrong with the new timing shows here, before anything has changed.
        if retime(copy(record), old, timing, series, ledger.now) and record.shape == ONE_OFF:
            control.withdraw_waiting(ledger, record)
        elif old is not None:
            control.record_due(ledger, record)
        retime(record, old, timing, series, ledger.now)
        record.timing, record.calendar = to_json(timing.definition()), timing.calendar and calendar_id(timing.calendar)

    policy = load_policy(request.policy)
    if ledger.tx is not None and record.fired and new_action:
        firings.keep_data(ledger.tx, record.id, record.data)
    record.kind, record.target, record.recipient, record.route = request.kind, request.target, request.recipient, route
    record.data, record.policy, record.process = request.data, request.policy, request.process
    record.name, record.linked_resource, record.error = request.name, request.linked_resource, None
    record.lane = _lane(record, policy.priority)
    plan(record, policy, ledger.now)
    control.note(ledger, record, what, caller.actor, ledger.core.signals.schedule_changed)
    if ledger.tx is not None and record.fired:
        spent = record.state == COMPLETED or record.remaining == 0
        waiting = firings.lock_waiting(ledger.tx, record.id)
        for firing in waiting:
            firing.lane = lanes.lane(policy.priority, lanes.read_lane(firing.lane).route)
            if timing != old:
                firing.is_last = spent and firing.id == record.last_firing
        firings.save(ledger.tx, waiting)
    if not was_completed:
        control.announce_if_completed(ledger, record)

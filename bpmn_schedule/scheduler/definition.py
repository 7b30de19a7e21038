"""What creating a schedule and changing one both need to know of a definition."""

from contextlib import suppress

import orjson

from bpmn_schedule.errors import invalid
from bpmn_schedule.model import lanes
from bpmn_schedule.model.action import EVENT, START, TASK
from bpmn_schedule.model.instance import OPEN
from bpmn_schedule.model.schedule import ScheduleRecord
from bpmn_schedule.scheduler.ledger import Ledger
from bpmn_schedule.scheduler.request import Caller, Request
from bpmn_schedule.timing import Series, Timing

DATA_FIELDS = {EVENT: "payload", START: "inputs", TASK: "data"}


def lane_of(record: ScheduleRecord, priority: int) -> str:
    """A task's schedule is left to the workers that can run it."""
    return lanes.lane(priority, record.route if record.kind == TASK else lanes.ANY)


def series_for(ledger: Ledger, timing: Timing) -> Series:
    return timing.series(ledger.calendars().get(timing.calendar) if timing.calendar else None)


def route_of(request: Request) -> str:
    """The route of firings that are not for one instance."""
    return lanes.ANY if request.kind == EVENT else lanes.route(request.kind, request.target)


def check_action(ledger: Ledger, request: Request, caller: Caller, startable: set[tuple[str, str | None]]) -> str:
    """Refuse an action that could never be carried out, and return the route of its firings."""
    if request.kind == START:
        host, start = ledger.core.host, (request.target, request.recipient)
        if host and start not in startable and not caller.deploying:
            ledger.read(lambda tx: host.check_start(tx, *start))
            startable.add(start)
    if request.kind in (START, TASK) or request.recipient is None:
        return route_of(request)
    if request.recipient == caller.instance and caller.process:
        return lanes.route(lanes.INSTANCE, caller.process)
    instance = ledger.instance(request.recipient)
    if instance is None or instance.state not in OPEN:
        raise invalid("to", request.recipient, "is not an open instance. Give a running instance's id, or 'all'.")
    return lanes.route(lanes.INSTANCE, instance.process)


def differences_from(record: ScheduleRecord, request: Request) -> list[str]:
    def same_json(stored: str | None, given: str | None) -> bool:
        with suppress(ValueError):
            return stored == given or _sorted_json(stored) == _sorted_json(given)
        return False

    alike = {
        "timing": same_json(record.timing, request.timing_text),
        "action": (record.kind, record.target, record.recipient) == (request.kind, request.target, request.recipient),
        DATA_FIELDS.get(request.kind, "data"): same_json(record.data, request.data),
        "options": record.policy == request.policy,
        "name": record.name == request.name,
        "linked_resource": record.linked_resource == request.linked_resource,
    }
    return [part for part, same in alike.items() if not same]


def _sorted_json(text: str | None) -> bytes:
    return orjson.dumps(orjson.loads(text or "null"), option=orjson.OPT_SORT_KEYS)

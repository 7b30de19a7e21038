"""The operations, and how their parameters are read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any, Final, Literal

from bpmn_schedule.errors import InvalidSchedule, invalid, quote, suggestion
from bpmn_schedule.model.action import Event, StartProcess
from bpmn_schedule.operations.parameters import PARAMETERS, Parameter
from bpmn_schedule.scheduler.schedules.spec import OPTIONS
from bpmn_schedule.timing import Cron, Simple, Timing, parse_timing

PREFIX: Final = "schedule/"

Verb = Literal["create", "pause", "resume", "cancel", "get", "run_now", "reschedule", "preview"]

_SHARED = ("start_time", "end_time", "timezone", "calendar", "roll")
_SIMPLE = (
    "start_time",
    "start_offset",
    "at",
    "repeat_interval",
    "repeat_count",
    "end_time",
    "if_past",
    "on_pause",
    *_SHARED[2:],
)
_CRON = ("cron_expression", "dialect", *_SHARED)
_RULE = ("rule", "reference", "dialect", *_SHARED, "on_pause")
TIMING_PARAMETERS: Final = tuple(dict.fromkeys((*_SIMPLE, *_CRON, *_RULE)))
_EVENT = ("event", "payload", "to", "business_key")
_PROCESS = ("process", "inputs", "business_key")


def _folded(name: str) -> str:
    return name.strip().replace("_", "").replace("-", "").replace(" ", "").casefold()


@dataclass(frozen=True)
class Operation:
    name: str
    verb: Verb
    label: str
    help: str
    names: tuple[str, ...]
    required: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return PREFIX + self.name

    @property
    def parameters(self) -> list[Parameter]:
        return [PARAMETERS[name] for name in self.names]

    @cached_property
    def _spellings(self) -> dict[str, str]:
        spellings = {_folded(text): each.name for each in self.parameters for text in (each.name, each.alias) if text}
        return spellings | ({"expression": "cron_expression"} if "cron_expression" in self.names else {})

    def spell(self, given: Collection[str]) -> dict[str, str]:
        """Our name for each given parameter. Refuses an unknown, repeated or missing one."""
        names: dict[str, str] = {}
        for text in given:
            name = self._spellings.get(_folded(str(text)))
            if name is None:
                hint = suggestion(str(text), self.names) or f" It takes {', '.join(self.names)}."
                raise InvalidSchedule(f"{self.id} has no parameter {quote(text)}.{hint}", parameter=str(text))
            if name in names.values():
                raise InvalidSchedule(f"{self.id} is given {name} twice. Remove {quote(text)}.", parameter=name)
            names[text] = name
        for name in self.required:
            if name not in names.values():
                raise InvalidSchedule(f"{self.id} needs the parameter {name}. {PARAMETERS[name].help}", parameter=name)
        return names

    def read(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The values by our names. An empty time, count or recipient is a mistake upstream, never a default."""
        values = {}
        for text, name in _spelled(self.id, *given).items():
            value = given[text]
            if isinstance(value, datetime) and value.tzinfo is None and PARAMETERS[name].kind == "time":
                # A diagram means the same on every worker, whatever the machine's zone.
                values[name] = value.isoformat()
            elif value is not None and (not isinstance(value, str) or value.strip() or name == "payload"):
                values[name] = value
            elif name in (*self.required, "to", "at", "key", "business_key", "rule", "cron_expression") or PARAMETERS[
                name
            ].kind in (
                "time",
                "duration",
                "integer",
            ):
                raise invalid(
                    name, value, "is empty. Check the variable that it comes from, or leave the parameter blank."
                )
        return values


@lru_cache(maxsize=1024)
def _spelled(operator: str, *given: str) -> dict[str, str]:
    """A service task gives the same names every time."""
    return OPERATIONS[operator].spell(given)


def read_timing(values: Mapping[str, Any]) -> Timing | None:
    """A rule, a cron expression, or else Simple's fields."""
    fields = {name: value for name, value in values.items() if name in TIMING_PARAMETERS}
    if all(type(value) is str for value in fields.values()):
        return _written_timing(**fields)
    return _timing(**fields)


def _timing(**fields: Any) -> Timing | None:
    if "rule" in fields:
        if extra := fields.keys() - set(_RULE):
            raise InvalidSchedule(
                f"{min(extra)} cannot be given beside a rule. Put it in the rule.", parameter=min(extra)
            )
        return parse_timing(fields.pop("rule"), **fields) or None
    if "cron_expression" in fields:
        return Cron(fields.pop("cron_expression"), **fields)
    return Simple(**fields)


# Most service tasks give the same texts every time.
_written_timing = lru_cache(maxsize=256)(_timing)


def read_action(values: Mapping[str, Any]) -> Event | StartProcess:
    if "event" in values:
        return Event(values["event"], values.get("payload"), values.get("to", "all"))
    return StartProcess(values["process"], values.get("inputs"), key=values.get("business_key"))


def _creating(
    kind: str, label: str, when: str, timing: tuple[str, ...], required: tuple[str, ...]
) -> tuple[Operation, ...]:
    return (
        Operation(
            f"{kind}ScheduleEvent",
            "create",
            f"Schedule an event: {label}",
            f"Fires a custom event {when}.",
            (*_EVENT, *timing, *OPTIONS),
            ("event", *required),
        ),
        Operation(
            f"{kind}ScheduleProcess",
            "create",
            f"Schedule a process: {label}",
            f"Starts a process {when}.",
            (*_PROCESS, *timing, *OPTIONS),
            ("process", *required),
        ),
    )


def _acting(name: str, verb: Verb, label: str, help: str, *more: str) -> Operation:
    return Operation(name, verb, label, help, ("schedule", *more), ("schedule",))


_CHANGEABLE = (
    *TIMING_PARAMETERS,
    "payload",
    "inputs",
    *(n for n in OPTIONS if n not in ("key", "lifetime", "if_exists")),
)
_ALL = (
    *_creating("Simple", "interval", "at a time, and then at an interval if one is given", _SIMPLE, ()),
    *_creating("Cron", "cron", "whenever a cron expression matches", _CRON, ("cron_expression",)),
    *_creating("Calendar", "rule", "by a rule in HOPEX XML, RRULE, ISO 8601 or business days", _RULE, ("rule",)),
    _acting("PauseSchedule", "pause", "Pause a schedule", "Holds a schedule and its waiting firings."),
    _acting("ResumeSchedule", "resume", "Resume a schedule", "Lets a paused schedule go on."),
    _acting("CancelSchedule", "cancel", "Cancel a schedule", "Ends a schedule and its waiting firings for good."),
    _acting("GetSchedule", "get", "Look up a schedule", "Gives a schedule's state and next times."),
    _acting(
        "RunScheduleNow",
        "run_now",
        "Run a schedule now",
        "Adds one firing now, which obeys limits and uses none of the count.",
    ),
    _acting(
        "Reschedule",
        "reschedule",
        "Change a schedule",
        "Changes the given fields, and keeps the rest and the history.",
        *_CHANGEABLE,
    ),
    Operation(
        "PreviewSchedule",
        "preview",
        "Preview a timing",
        "Gives a timing's description and next times, and stores nothing.",
        (*TIMING_PARAMETERS, "count"),
    ),
)
OPERATIONS: Final = {operation.id: operation for operation in _ALL}
_BY_FOLDED = {id.casefold(): operation for id, operation in OPERATIONS.items()}


def find_operation(operator: str) -> Operation:
    if operation := _BY_FOLDED.get(operator.strip().casefold()):
        return operation
    hint = suggestion(operator, OPERATIONS) or f" The operators are {', '.join(OPERATIONS)}."
    raise InvalidSchedule(f"There is no operator {quote(operator)}.{hint}", parameter="operator")

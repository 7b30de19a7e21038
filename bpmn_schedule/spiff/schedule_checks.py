"""What can be told about a diagram's schedule tasks, timers and limits before it runs."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from bpmn_schedule.errors import NeverFires, ScheduleError
from bpmn_schedule.model.action import Task
from bpmn_schedule.model.codec import Codec
from bpmn_schedule.operations import PREFIX, Operation, find_operation
from bpmn_schedule.operations.catalogue import TIMING_PARAMETERS, read_timing
from bpmn_schedule.scheduler.request import OPTIONS, Caller, Request
from bpmn_schedule.spiff.diagram import Diagram, Process, ServiceTask
from bpmn_schedule.spiff.finding import Finding
from bpmn_schedule.timing import Simple, Timing, parse_timing
from bpmn_schedule.timing.values import read_integer


def schedule_findings(diagram: Diagram) -> list[Finding]:
    """Errors for operators, parameters, constant timings and limits that could never work."""
    return [finding for process in diagram.processes.values() for finding in _findings(diagram.name, process)]


def _findings(file: str, process: Process) -> Iterator[Finding]:
    def error(line: int | None, element: str, cause: ScheduleError) -> Finding:
        return Finding("error", file, line, element, str(cause), "")

    try:
        instance_limit(process)
    except ScheduleError as cause:
        yield error(process.line, process.id, cause)
    for timer in process.timers:
        try:
            if timer.constant is not None:
                parse_timing(timer.constant)
            elif timer.is_start:
                problem = "A timer start event has no instance whose variables its expression could read."
                yield Finding("error", file, timer.line, timer.element, problem, "Write the timing as plain text.")
        except ScheduleError as cause:
            yield error(timer.line, timer.element, cause)
    for task in process.service_tasks:
        try:
            if task.operator.strip().casefold().startswith(PREFIX):
                _check_task(task)
        except ScheduleError as cause:
            yield error(task.line, task.element, cause)


def instance_limit(process: Process) -> int | None:
    text = (process.instance_limit or "").strip()
    return read_integer(text, "instanceLimit", 0, 10**9) if text else None


def constants(operation: Operation, task: ServiceTask) -> tuple[dict[str, Any], dict[str, str]]:
    """The values of a task's literal parameters, and the expressions of the others, by our names."""
    values, expressions = {}, {}
    for written, name in operation.spell(task.parameters).items():
        try:
            values[name] = ast.literal_eval(task.parameters[written].strip())
        except (ValueError, SyntaxError, TypeError):
            expressions[name] = task.parameters[written]
    return values, expressions


def constant_timing(operation: Operation, task: ServiceTask) -> Timing | None:
    """The timing of a task that creates or previews one, unless part of it comes from the instance's data."""
    values, expressions = constants(operation, task)
    if operation.verb in ("create", "preview") and not expressions.keys() & set(TIMING_PARAMETERS):
        return read_timing(values)
    return None


def _check_task(task: ServiceTask) -> None:
    operation = find_operation(task.operator)
    values, _ = constants(operation, task)
    with suppress(NeverFires):
        constant_timing(operation, task)
    options = {name: value for name, value in values.items() if name in OPTIONS}
    Request(Codec(), Caller(instance="instance"), Simple(), Task("task"), options)

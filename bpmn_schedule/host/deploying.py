"""Deploying diagrams: all of them, or none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from pathlib import Path

from bpmn_schedule.errors import ScheduleError, UnknownProcess, quote
from bpmn_schedule.host.programs import Programs
from bpmn_schedule.model.action import START, StartProcess
from bpmn_schedule.model.values import read_name
from bpmn_schedule.scheduler import declaring
from bpmn_schedule.scheduler.broadcast import CATCH
from bpmn_schedule.scheduler.ledger import Ledger
from bpmn_schedule.scheduler.request import Caller, Request
from bpmn_schedule.spiff.diagram import Diagram, Process, restriction_findings
from bpmn_schedule.spiff.finding import Finding, InvalidDiagram
from bpmn_schedule.spiff.program import Program
from bpmn_schedule.spiff.schedule_checks import instance_limit, schedule_findings
from bpmn_schedule.storage import deployments, firings, instances, registry, schedules
from bpmn_schedule.storage.registry import Listener
from bpmn_schedule.storage.transaction import Transaction
from bpmn_schedule.timing import moment


@dataclass(frozen=True, slots=True)
class Deployment:
    """A version of a process. `changed` is False when the deploy found that very version current."""

    process: str
    version: int
    deployed_at: datetime
    changed: bool = False
    warnings: list[Finding] = field(default_factory=list)


def refuse_errors(diagrams: Sequence[Diagram], *, trusted: bool) -> None:
    findings: list[Finding] = []
    homes: dict[str, str] = {}
    for diagram in diagrams:
        findings += diagram.findings + schedule_findings(diagram) + ([] if trusted else restriction_findings(diagram))
        for process in diagram.processes.values():
            if homes.setdefault(process.id, diagram.name) != diagram.name:
                problem = f"The process is in {homes[process.id]} too."
                findings.append(
                    Finding("error", diagram.name, process.line, process.id, problem, "Deploy only one of them.")
                )
            try:
                for name in (
                    process.id,
                    *process.catches,
                    *process.throws,
                    *(start.name for start in process.event_starts),
                ):
                    read_name(name, "The name")
            except ScheduleError as error:
                findings.append(Finding("error", diagram.name, process.line, process.id, str(error), ""))
    if any(finding.severity == "error" for finding in findings):
        raise InvalidDiagram(findings)


def deploy(ledger: Ledger, programs: Programs, diagrams: Sequence[Diagram]) -> list[Deployment]:
    tx = ledger.tx
    assert tx is not None
    deployments.take_turn(tx)
    current = deployments.current(tx)
    new = {id: diagram for diagram in diagrams for id in diagram.processes}

    def deployed(id: str) -> Diagram | None:
        return programs.diagram(id, current[id], ledger.read) if id in current else None

    _check_calls(new, deployed)
    previous = {id: old.processes.get(id) if (old := deployed(id)) else None for id in new}
    results = [_add_version(tx, id, diagram) for id, diagram in new.items()]
    for result in results:
        if result.changed:
            _connect(
                ledger, new[result.process], new[result.process].processes[result.process], previous[result.process]
            )
    # A start that failed under the old version may well succeed under the new one.
    firings.retry_starts_now(tx, [result.process for result in results if result.changed])
    ledger.core.wake(tx)
    return results


def undeploy(ledger: Ledger, process: str) -> None:
    tx = ledger.tx
    assert tx is not None
    deployments.take_turn(tx)
    if not deployments.current(tx, [process]):
        raise UnknownProcess(f"process {quote(process)} is not deployed.", parameter="process")
    deployments.make_current(tx, process, None)
    registry.remove_listeners(tx, [START, CATCH], process)
    _withdraw_timers(ledger, process, keep=set())


def _check_calls(new: dict[str, Diagram], deployed: Callable[[str], Diagram | None]) -> None:
    known, pending, missing = dict(new), list(new), []
    while pending:
        diagram = known[id := pending.pop()]
        for element, called in diagram.processes[id].calls.items():
            if called not in known and (found := deployed(called)):
                known[called] = found
                pending.append(called)
            elif called not in known:
                problem = f"It calls the process {quote(called)}, which is not deployed."
                line = next(node.line for node in diagram.processes[id].graph.walk() if node.id == element)
                missing.append(Finding("error", diagram.name, line, element, problem, "Deploy the two together."))
    if missing:
        raise InvalidDiagram(missing)
    for id in new:
        Program(id, known)


def _add_version(tx: Transaction, process: str, diagram: Diagram) -> Deployment:
    """Deploying an earlier version's file again makes that version current, under its old number."""
    diagram_id, versions = sha256(diagram.source).hexdigest(), deployments.versions(tx, process)
    warnings = [finding for finding in diagram.findings if finding.severity == "warning"]
    same = next((each for each in versions if each.diagram_id == diagram_id), None)
    if same and same.is_current:
        return Deployment(process, same.version, moment(same.deployed_at), False, warnings)
    version = same.version if same else len(versions) + 1
    if not same:
        deployments.add_diagram(tx, diagram_id, Path(diagram.name).name, diagram.source)
        deployments.add_version(tx, process, version, diagram_id)
    deployments.make_current(tx, process, version)
    return Deployment(process, version, moment(tx.now), True, warnings)


def _connect(ledger: Ledger, diagram: Diagram, process: Process, previous: Process | None) -> None:
    """Make the process's start events, timers and limit take effect."""
    tx = ledger.tx
    assert tx is not None
    registry.remove_listeners(tx, [START, CATCH], process.id)
    starts = {Listener(start.name, START, process.id, start.element) for start in process.event_starts}
    registry.add_listeners(tx, starts | {Listener(event, CATCH, process.id) for event in process.catches})
    # An operator's own limit stands until the diagram's changes.
    if instance_limit(process) != (previous and instance_limit(previous)):
        instances.set_limit(tx, process.id, instance_limit(process))

    timers = {_timer_prefix(process.id) + timer.element: timer for timer in process.timers if timer.is_start}
    _withdraw_timers(ledger, process.id, keep=set(timers))
    for key, timer in timers.items():
        caller = Caller(by="a deploy", element=timer.element, deploying=True)
        action = StartProcess(process.id, start_event=timer.element)
        try:
            request = Request(ledger.core.codec, caller, timer.constant, action, {"key": key, "misfire": "once"})
            declaring.declare(ledger, request, caller)
        except ScheduleError as error:
            raise InvalidDiagram([Finding("error", diagram.name, timer.line, timer.element, str(error), "")]) from error


def _timer_prefix(process: str) -> str:
    return f"timer:{process}:"


def _withdraw_timers(ledger: Ledger, process: str, keep: set[str]) -> None:
    assert ledger.tx is not None
    for key in set(schedules.declared_with_prefix(ledger.tx, _timer_prefix(process))) - keep:
        declaring.withdraw(ledger, key, Caller(by="a deploy"))

"""The command that deploys, starts, works and tells what happens, all in one."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated

from bpmn_schedule.cli.declaring import STEPPING, Commands
from bpmn_schedule.cli.narrating import Narrator
from bpmn_schedule.cli.options import DataOption, Files, read_json, text_option
from bpmn_schedule.cli.outlook import Outlook
from bpmn_schedule.cli.processes import deploy_files
from bpmn_schedule.cli.session import Session
from bpmn_schedule.cli.stopping import asked_to_stop, work_until
from bpmn_schedule.errors import InvalidSchedule, ScheduleError
from bpmn_schedule.model.firing import Firing
from bpmn_schedule.operations import find_operation
from bpmn_schedule.spiff.diagram import Process
from bpmn_schedule.spiff.schedule_checks import constants
from bpmn_schedule.timing.words import join
from bpmn_schedule.worker.worker import Worker

commands = Commands()

_LOOK_SECONDS = 0.1
_QUIET_SECONDS = 0.5
# Short, so that the run after one that was killed soon takes over its work.
_LEASE = "PT5S"


@commands.add("run", STEPPING)
def run(
    session: Session,
    files: Files,
    start: Annotated[
        str | None,
        text_option("--start", value="PROCESS", help="Default: the first process that no other starts."),
    ] = None,
    data: DataOption = None,
) -> None:
    """Deploy diagrams, start a process, and show live what happens."""
    variables, deployments = read_json(data), deploy_files(session, files)
    scheduler, host = session.scheduler, session.host
    processes = [host.diagram(each.process).processes[each.process] for each in deployments]
    chosen = _main_process(processes) if start is None else start
    if chosen is None and variables is not None:
        raise InvalidSchedule("No process has a plain start event, so --data has nowhere to go. Leave it out.")
    ids = [process.id for process in processes]
    outlook = Outlook(scheduler, [*ids, *filter(None, [chosen])])
    application = session.application
    worker = (application and application.worker) or Worker(scheduler, host, lease=_LEASE, failure_level=logging.DEBUG)

    with asked_to_stop() as stopping, Narrator(scheduler, session.out) as narrator:
        narrator.tell("deployed", f"{join(ids)}, in {scheduler.core.database.location}")
        if earlier := outlook.open_instances():
            narrator.resuming = True
            narrator.tell("resuming", f"what an earlier run left open of {join(earlier)}")
        if chosen is None:
            narrator.tell("starting", "nothing by hand, as no process has a plain start event")
        else:
            others = start is None and sum(process.has_plain_start for process in processes) > 1
            narrator.tell("starting", chosen + (" (--start chooses another)" if others else ""))
            if isinstance(started := host.start(chosen, variables, queue=True), Firing):
                narrator.firing_queued(started)
        session.show_log(tracebacks=False)
        watch = _Watch(narrator, outlook)
        work_until(worker, lambda: stopping() or watch.is_over(), _LOOK_SECONDS)
        if stopping():
            narrator.tell("stopped", "nothing is lost: `bpmn-schedule worker` carries on from here")
        else:
            narrator.tell("finished", "nothing is left to happen")


class _Watch:
    def __init__(self, narrator: Narrator, outlook: Outlook) -> None:
        self._narrator, self._outlook = narrator, outlook
        self._last_news = time.monotonic()
        self._said: list[str] = []
        self._seemed_over = False

    def is_over(self) -> bool:
        if self._narrator.catch_up():
            self._last_news, self._seemed_over = time.monotonic(), False
            return False
        waits = self._outlook.waits()
        # The outlook is several reads, between which work can move from one place to another. So it is read twice.
        over, self._seemed_over = self._seemed_over and waits is None, waits is None
        if waits and waits != self._said and time.monotonic() - self._last_news > _QUIET_SECONDS:
            for line in waits:
                self._narrator.tell("waiting", line)
            if not self._said:
                self._narrator.tell("waiting", "Ctrl-C stops this run, and loses nothing")
            self._said = waits
        return over


def _main_process(processes: Sequence[Process]) -> str | None:
    helpers = {other for process in processes for other in _started_by(process) if other != process.id}
    plain = [process.id for process in processes if process.has_plain_start]
    timed = any(timer.is_start for process in processes for timer in process.timers)
    # Processes that only start each other still need a first push, unless a timer gives it.
    return next(iter([id for id in plain if id not in helpers] or ([] if timed else plain)), None)


def _started_by(process: Process) -> Iterator[object]:
    yield from process.calls.values()
    for task in process.service_tasks:
        with suppress(ScheduleError):
            yield str(constants(find_operation(task.operator), task)[0].get("process"))

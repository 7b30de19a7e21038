"""What is still to happen to the processes of one run. The database may hold much else."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import islice

from bpmn_schedule.cli import wording
from bpmn_schedule.cli.terminal import when
from bpmn_schedule.errors import ScheduleNotFound
from bpmn_schedule.model.firing import Firing
from bpmn_schedule.model.instance import OPEN, Instance
from bpmn_schedule.model.schedule import Schedule
from bpmn_schedule.scheduler.scheduler import Scheduler

# A wait shorter than this is not worth a line.
_SOON = timedelta(seconds=5)
_MOST_READ = 200
_MOST_TOLD = 3


class Outlook:
    def __init__(self, scheduler: Scheduler, processes: Iterable[str]) -> None:
        self._scheduler, self._processes = scheduler, set(processes)
        self._created: list[str] = []
        # The signal holds this weakly, so it ends with the outlook.
        scheduler.signals.schedule_created.connect(self._follow, weak=True)

    def _follow(self, schedule: Schedule) -> None:
        """A schedule that outlives its instance, and the process that it starts, are part of the run."""
        creator = None if schedule.owner else schedule.creator
        if creator and self._scheduler.instances.get(creator).process in self._processes:
            self._created.append(schedule.id)
            if schedule.kind == "start":
                self._processes = self._processes | {schedule.target}

    def open_instances(self) -> list[str]:
        """The processes that have one."""
        return sorted({instance.process for instance in self._instances()})

    def waits(self) -> list[str] | None:
        """A line for each long wait: none if something will happen soon, and None if nothing is left."""
        scheduler = self._scheduler
        queued = list(filter(self._concerns, scheduler.firings(state="waiting", limit=_MOST_READ, newest_first=True)))
        running = next(scheduler.firings(state="running", deliveries=True, limit=1), None)
        instances = self._instances()
        schedules = {each.id: each for each in self._schedules(instances)}.values()
        if not (queued or running or instances or schedules):
            return None
        coming = sorted(
            [
                (each.next_time, f"to {wording.deed(each)}", wording.zone_of(each))
                for each in schedules
                if each.next_time
            ],
            key=lambda each: each[0],
        )
        if running or (coming and coming[0][0] - scheduler.now() < _SOON):
            return []
        lines = [f"until {when(time, zone)}, {what}" for time, what, zone in coming[:_MOST_TOLD]]
        lines += islice(filter(None, map(_instance_wait, instances)), _MOST_TOLD)
        return lines or [f"to {wording.deed(each)}. {scheduler.why(each)}" for each in queued[:1] if not each.error]

    def _concerns(self, firing: Firing) -> bool:
        is_broadcast = firing.kind == "event" and firing.instance_id is None
        return is_broadcast or (firing.kind == "start" and firing.target in self._processes)

    def _instances(self) -> list[Instance]:
        listed = self._scheduler.instances.list
        return [i for p in self._processes for state in OPEN for i in listed(process=p, state=state, limit=_MOST_TOLD)]

    def _schedules(self, instances: list[Instance]) -> Iterator[Schedule]:
        scheduler = self._scheduler
        for process in self._processes:
            yield from scheduler.schedules(process=process, state="active", limit=_MOST_READ)
        for instance in instances:
            yield from scheduler.schedules(instance=instance.id, state="active", limit=_MOST_READ)
        for id in self._created[:_MOST_READ]:
            try:
                schedule = scheduler.get(id)
            except ScheduleNotFound:
                schedule = None
            if schedule and schedule.state in ("active", "paused"):
                yield schedule
            else:
                self._created.remove(id)


def _instance_wait(instance: Instance) -> str | None:
    if instance.error:
        return f"to retry {instance.process} {instance.id}, which has failed"
    if instance.tasks:
        return f"for a person: bpmn-schedule complete {instance.id} {instance.tasks[0]}"
    events = [catch.name for catch in instance.catches if catch.kind == "event"]
    return f"for {' or '.join(dict.fromkeys(events))}, in {instance.process} {instance.id}" if events else None

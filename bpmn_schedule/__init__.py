"""Durable schedules for BPMN processes."""

from bpmn_schedule.errors import (
    InvalidSchedule,
    InvalidState,
    LimitReached,
    NeverFires,
    NotFound,
    ScheduleConflict,
    ScheduleError,
    ScheduleNotFound,
    StorageError,
    UnknownCalendar,
    UnknownProcess,
)
from bpmn_schedule.model.action import Event, StartProcess, Task
from bpmn_schedule.model.firing import Firing, FiringState, Reason
from bpmn_schedule.model.instance import Catch, Instance, InstanceState
from bpmn_schedule.model.policy import Retry
from bpmn_schedule.model.schedule import Schedule, ScheduleState
from bpmn_schedule.scheduler.scheduler import Scheduler
from bpmn_schedule.storage import include_name
from bpmn_schedule.timing import (
    BusinessDay,
    Calendar,
    Cron,
    FixedDelay,
    Hopex,
    Recurrence,
    Simple,
    Timing,
    parse_timing,
    read_dates,
)
from bpmn_schedule.worker.active import ActiveFiring
from bpmn_schedule.worker.adapter import HostAdapter, LeaseLost, Step
from bpmn_schedule.worker.worker import Worker

__all__ = [
    "ActiveFiring",
    "BusinessDay",
    "Calendar",
    "Catch",
    "Cron",
    "Event",
    "Firing",
    "FiringState",
    "FixedDelay",
    "Hopex",
    "HostAdapter",
    "Instance",
    "InstanceState",
    "InvalidSchedule",
    "InvalidState",
    "LeaseLost",
    "LimitReached",
    "NeverFires",
    "NotFound",
    "Reason",
    "Recurrence",
    "Retry",
    "Schedule",
    "ScheduleConflict",
    "ScheduleError",
    "ScheduleNotFound",
    "ScheduleState",
    "Scheduler",
    "Simple",
    "StartProcess",
    "Step",
    "StorageError",
    "Task",
    "Timing",
    "UnknownCalendar",
    "UnknownProcess",
    "Worker",
    "include_name",
    "parse_timing",
    "read_dates",
]

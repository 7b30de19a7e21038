"""Schedules for a host that runs SpiffWorkflow's own workflows."""

from bpmn_schedule.spiff.plugin.engine import SchedulePlugin

__all__ = ["SchedulePlugin"]

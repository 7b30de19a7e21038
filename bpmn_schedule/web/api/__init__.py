"""The JSON API, under /api."""

from bpmn_schedule.web.api import activity, schedules, settings

ROUTERS = (schedules.router, activity.router, settings.router)

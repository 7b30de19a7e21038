"""How the work is going, and what is coming."""

from datetime import timedelta

from fastapi import APIRouter, Request, Response

from bpmn_schedule.scheduler import agenda
from bpmn_schedule.scheduler.status import recent_minutes
from bpmn_schedule.timing import read_date, read_zone
from bpmn_schedule.web.access import GuardedRoute
from bpmn_schedule.web.desk import AtDesk
from bpmn_schedule.web.pages.rendering import render

router = APIRouter(route_class=GuardedRoute)

_WEEKS = 5


@router.get("/")
def overview(request: Request, desk: AtDesk) -> Response:
    status = desk.scheduler.status()
    return render(request, "overview.html", status=status, now=status.time, minutes=recent_minutes(status))


@router.get("/upcoming")
def upcoming(request: Request, desk: AtDesk, start: str = "", day: str = "", zone: str = "") -> Response:
    """Five weeks from the Monday of `start`, or all of one `day`."""
    timezone = read_zone(zone or None)
    today = desk.scheduler.now().astimezone(timezone).date()
    first = read_date(day or start, "start") if day or start else today
    length = 1 if day else 7 * _WEEKS
    found = agenda.read(desk.scheduler.core, first - timedelta(0 if day else first.weekday()), length, timezone)
    return render(
        request,
        "upcoming.html",
        agenda=found,
        zone=timezone,
        today=today,
        step=timedelta(length),
        one_day=bool(day),
        most=agenda.MOST_SCHEDULES,
    )

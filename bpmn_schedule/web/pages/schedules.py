"""The catalogue of schedules."""

from functools import partial
from typing import Final

from fastapi import APIRouter, Request, Response

from bpmn_schedule.scheduler import browsing
from bpmn_schedule.web.access import GuardedRoute
from bpmn_schedule.web.desk import AtDesk, Control, for_each
from bpmn_schedule.web.pages.rendering import PAGE_SIZE, Form, render, report

router = APIRouter(route_class=GuardedRoute)

_DONE: Final = {
    "pause": "Paused",
    "resume": "Resumed",
    "cancel": "Cancelled",
    "run-now": "Added a firing to",
    "repair": "Repaired",
}


@router.get("/schedules")
def catalogue(request: Request, desk: AtDesk, q: str = "", state: str = "", cursor: str = "") -> Response:
    filters = {name: request.query_params.get(name) for name in ("process", "linked_resource", "instance")}
    found = browsing.schedules(desk.scheduler, q, state, filters, PAGE_SIZE, cursor)
    context = {"found": found, "filters": filters, "searched_in_full": browsing.SEARCHED_IN_FULL}
    return render(request, "schedules.html", now=desk.scheduler.now(), **context)


@router.get("/schedules/{id:path}")
def schedule_page(request: Request, desk: AtDesk, id: str, cursor: str = "") -> Response:
    scheduler = desk.scheduler
    schedule = scheduler.get(id)
    return render(
        request,
        "schedule.html",
        now=scheduler.now(),
        schedule=schedule,
        upcoming=browsing.upcoming_if_readable(scheduler, schedule),
        firings=browsing.newest(scheduler.firings, 20, cursor, schedule=schedule),
        changes=scheduler.changes(schedule),
    )


@router.post("/schedules/{control}")
def control_schedules(request: Request, desk: AtDesk, control: Control, form: Form) -> Response:
    outcomes = for_each(form.getlist("id"), partial(desk.control, control))
    return report(request, form.get("back", "/schedules"), outcomes, _DONE[control], "schedule")

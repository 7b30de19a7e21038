"""Limits and calendars."""

import re
from datetime import date, timedelta
from typing import Any

from fastapi import APIRouter, Request, Response

from bpmn_schedule.errors import ScheduleError
from bpmn_schedule.scheduler import lineup
from bpmn_schedule.timing import read_dates
from bpmn_schedule.timing.values import read_integer
from bpmn_schedule.timing.words import WEEKDAYS
from bpmn_schedule.web.access import GuardedRoute
from bpmn_schedule.web.desk import AtDesk, Desk
from bpmn_schedule.web.pages.rendering import Form, redirect, render, with_query

router = APIRouter(route_class=GuardedRoute)

_DAY_THEN_NAME = re.compile(r"^(\d+[-/.]\d+[-/.]\d+) +(?=[^\W\d])", re.MULTILINE)


@router.get("/limits")
def limits(request: Request, desk: AtDesk) -> Response:
    found = desk.scheduler.limits()
    holders = lineup.holders(desk.scheduler.core, [limit.process for limit in found])
    deployments = desk.host.deployments() if desk.host else []
    return render(request, "limits.html", limits=found, holders=holders, deployments=deployments)


@router.post("/limits")
def set_limit(request: Request, desk: AtDesk, form: Form) -> Response:
    process, back = form.get("process", "").strip() or None, form.get("back", "/limits")
    try:
        maximum = None if "lift" in form else read_integer(form.get("maximum", ""), "limit", 0, 10**9)
        desk.scheduler.set_limit(maximum, process)
    except ScheduleError as error:
        return redirect(request, back, str(error), problem=True)
    which = f"The limit for {process}" if process else "The overall limit"
    return redirect(request, back, f"{which} is {'lifted' if maximum is None else f'now {maximum:,}'}.")


def _calendars(request: Request, desk: Desk, name: str, status: int = 200, **context: Any) -> Response:
    calendars, today = desk.scheduler.calendars, desk.scheduler.now().date()
    chosen = calendars.get(name) if name else None
    closures: dict[date, str] = {}
    for day in (today + timedelta(number) for number in range(366)):
        if chosen and day.weekday() in chosen.weekdays and (why := chosen.why_closed(day)):
            closures[day] = why
    context |= {"stored": calendars.stored(), "chosen": chosen, "closures": closures, "weekdays": WEEKDAYS}
    return render(request, "calendars.html", status, **context)


@router.get("/calendars")
def calendars(request: Request, desk: AtDesk, name: str = "") -> Response:
    return _calendars(request, desk, name.strip(), typed={})


def _days(text: str) -> dict[date, str]:
    """People type a space between a day and its name, where a list would have a comma."""
    return read_dates(_DAY_THEN_NAME.sub(r"\1,", text).encode()) if text.strip() else {}


@router.post("/calendars")
def edit_calendar(request: Request, desk: AtDesk, form: Form) -> Response:
    name, calendars = form.get("name", ""), desk.scheduler.calendars
    try:
        if "delete" in form:
            calendars.delete(name, by=desk.by)
            return redirect(request, "/calendars", f"Deleted {name}.")
        days = {mark: _days(form.get(mark, "")) for mark in ("closed", "open")}
        base, weekdays = form.get("base", "").strip(), form.get("weekdays", "").strip()
        moves = calendars.edit(
            name,
            base=base if base or form.get("existing") == "stored" else None,
            # Weekdays that were left as shown go on following the base's.
            weekdays=weekdays if weekdays not in ("", form.get("shown_weekdays")) else None,
            closed=days["closed"],
            open=list(days["open"]),
            forget=form.getlist("forget"),
            by=desk.by,
        )
    except ScheduleError as error:
        return _calendars(request, desk, name if "existing" in form else "", 422, typed=form, error=error)
    moved = f" That moved {len(moves):,} schedule{'s' * (len(moves) != 1)}." if moves else ""
    return redirect(request, with_query("/calendars", name=name), f"Saved {name}.{moved}")

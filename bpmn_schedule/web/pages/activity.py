"""The queue, what went wrong, and the trail from firings to instances."""

from contextlib import suppress
from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from bpmn_schedule.model.firing import Firing
from bpmn_schedule.scheduler import browsing, lineup
from bpmn_schedule.scheduler.browsing import UNREADABLE, Slice, newest
from bpmn_schedule.web.access import GuardedRoute
from bpmn_schedule.web.desk import AtDesk, Desk, for_each
from bpmn_schedule.web.pages.drawing import draw
from bpmn_schedule.web.pages.rendering import PAGE_SIZE, Form, render, report

router = APIRouter(route_class=GuardedRoute)


def _about(desk: Desk, firings: list[Firing]) -> dict[str, Any]:
    """What a table of firings needs besides them."""
    return {"now": desk.scheduler.now(), "schedules": browsing.schedules_of(desk.scheduler.core, firings)}


@router.get("/queue")
def queue(request: Request, desk: AtDesk, process: str = "", cursor: str = "") -> Response:
    found = lineup.read(desk.scheduler.core, process, PAGE_SIZE, cursor)
    full = [limit for limit in desk.scheduler.limits() if limit.open >= limit.maximum]
    holders = lineup.holders(desk.scheduler.core, [limit.process for limit in full])
    about = _about(desk, [place.firing for place in found.items])
    return render(request, "queue.html", found=found, full=full, holders=holders, **about)


@router.get("/problems")
def problems(
    request: Request,
    desk: AtDesk,
    show: Literal["failed", "retrying", "undelivered", "instances"] | None = None,
    cursor: str = "",
) -> Response:
    """The newest few of each kind, or a page of one kind."""
    scheduler, size = desk.scheduler, PAGE_SIZE if show else 10
    found: dict[str, Slice[Any]] = {}
    for kind in [show] if show else ["failed", "retrying", "instances", "undelivered"]:
        if kind in ("failed", "instances"):
            rows: Any = scheduler.firings if kind == "failed" else scheduler.instances.list
            found[kind] = newest(rows, size, cursor, state="failed")
        else:
            found[kind] = browsing.troubled(scheduler.core, kind, size, cursor)
    firings = [firing for kind, each in found.items() if kind != "instances" for firing in each.items]
    return render(request, "problems.html", found=found, **_about(desk, firings))


@router.get("/firings")
def history(request: Request, desk: AtDesk, state: str = "", cursor: str = "") -> Response:
    found = newest(desk.scheduler.firings, PAGE_SIZE, cursor, state=state, deliveries=True)
    return render(request, "firings.html", found=found, **_about(desk, found.items))


@router.get("/firings/{id}")
def firing_page(request: Request, desk: AtDesk, id: str, cursor: str = "") -> Response:
    why = desk.scheduler.why(id)
    deliveries = newest(desk.scheduler.firings, PAGE_SIZE, cursor, parent=id)
    return render(request, "firing.html", why=why, deliveries=deliveries, **_about(desk, [why.firing]))


@router.post("/firings/{action}")
def mend_firings(request: Request, desk: AtDesk, action: Literal["retry", "discard"], form: Form) -> Response:
    act, verb = (desk.scheduler.retry, "Queued") if action == "retry" else (desk.scheduler.discard, "Discarded")
    return report(request, form.get("back", "/problems"), for_each(form.getlist("id"), act), verb, "firing")


@router.get("/instances")
def instances(request: Request, desk: AtDesk, process: str = "", state: str = "", cursor: str = "") -> Response:
    found = newest(desk.scheduler.instances.list, PAGE_SIZE, cursor, process=process.strip(), state=state)
    return render(request, "instances.html", found=found, now=desk.scheduler.now())


@router.get("/instances/{id:path}")
def instance_page(request: Request, desk: AtDesk, id: str, cursor: str = "") -> Response:
    scheduler = desk.scheduler
    instance, drawings = scheduler.instances.get(id), []
    if desk.host and instance.version:
        with suppress(*UNREADABLE):
            drawings = draw(desk.host.diagram(instance.process, instance.version).source, instance.process)
    firings = newest(scheduler.firings, 20, cursor, instance=id)
    created = newest(scheduler.schedules, 20, None, instance=id)
    context = {"instance": instance, "drawings": drawings, "firings": firings, "created": created}
    return render(request, "instance.html", **context, **_about(desk, firings.items))


@router.post("/instances/{action}")
def mend_instances(request: Request, desk: AtDesk, action: Literal["retry", "cancel"], form: Form) -> Response:
    known = desk.scheduler.instances
    outcomes = for_each(form.getlist("id"), known.retry if action == "retry" else lambda id: known.end(id, "cancelled"))
    verb = "Queued a retry of" if action == "retry" else "Cancelled"
    return report(request, form.get("back", "/instances"), outcomes, verb, "instance")

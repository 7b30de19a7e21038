"""Limits, calendars, and the API's description of itself."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Header, Request
from pydantic import BaseModel, Field, StrictInt, StrictStr

from bpmn_schedule import Limit, Move, Problem, Slice
from bpmn_schedule.operations import MAX_NAME
from bpmn_schedule.timing import counted
from bpmn_schedule.web.api.conditions import REPEATABLE, IfMatch, once, tagged
from bpmn_schedule.web.api.replies import Reply, api_router, described, listing, many, reply, shown
from bpmn_schedule.web.context import RequestContext, WebContext
from bpmn_schedule.web.outcomes import left_waiting

router = api_router("Settings")

_MOST_CHECKED = 20
_DayName = Annotated[str, Field(max_length=MAX_NAME)]
_CALENDAR = {
    "name": "Its name.",
    "version": "Changes with each edit. Send it back as If-Match.",
    "base": "The calendar whose holidays it has too.",
    "weekdays": "The working weekdays, if not the base's. 0 is Monday.",
    "closed": "Its own closed days, each with a name.",
    "open": "Days that are open whatever else holds.",
    "hours": "Its own opening hours for the week.",
    "date_hours": "The hours of single dates, as for an early close.",
    "timezone": "The zone of its hours, if not the base's.",
}


class _Limited(BaseModel, extra="forbid"):
    process: str | None = Field(None, description="Without it or a task, the overall limit.")
    task: str | None = None
    per: str | None = Field(None, description="The input whose values are counted apart.")
    value: StrictStr | StrictInt | None = Field(None, description="The one value of that input that this is for.")


class LimitChange(_Limited):
    maximum: int | None = Field(strict=True, description="Null lifts the limit, and 0 holds everything.")


class RateChange(_Limited):
    rate: str | None = Field(description="Such as 100/min. Null lifts it.")


class CalendarChange(BaseModel, extra="forbid"):
    base: str | None = Field(None, description="A public or stored calendar, or several joined by +. Empty: none.")
    weekdays: str | list[str | int] | None = Field(None, description="Such as Mon-Fri. Empty text: the base's.")
    hours: str | dict[str, str] | None = Field(
        None, description="Such as 09:00-17:00; Fri 09:00-13:00; 2027-12-24 09:00-12:00. Empty text removes the week's."
    )
    timezone: str | None = Field(None, description="The zone of its hours. Empty text removes it.")
    closed: list[str] | dict[str, _DayName] = Field([], description="Days to close, or each with its name.")
    open: list[str] = Field([], description="Days to open.")
    forget: list[str] = Field([], description="Days whose earlier marks are undone.")
    dry_run: bool = Field(False, description="Store nothing, and answer with what would move, later firings too.")


@router.get("/limits", responses=many(Limit))
def list_limits(context: RequestContext) -> Reply:
    return listing(Slice(context.scheduler.limits()))


def _limits(context: WebContext, unused: Problem | None) -> Reply:
    return listing(Slice(context.scheduler.limits()), warning=unused and str(unused))


@router.put("/limits", responses=many(Limit))
def set_limit(context: RequestContext, body: LimitChange) -> Reply:
    """Sets or lifts one limit on open instances or running tasks, and answers with all limits and rates."""
    return _limits(context, context.scheduler.set_limit(**body.model_dump()))


@router.put("/rates", responses=many(Limit))
def set_rate(context: RequestContext, body: RateChange) -> Reply:
    """Sets or lifts one rate, and answers with all limits and rates."""
    return _limits(context, context.scheduler.set_rate(**body.model_dump()))


@router.get("/calendars", responses=described({"items": "The stored calendars."}))
def list_calendars(context: RequestContext) -> Reply:
    return listing(Slice(context.scheduler.calendars.stored()))


@router.get("/calendars/{name:path}", responses=described(_CALENDAR))
def get_calendar(context: RequestContext, name: str) -> Reply:
    version = context.scheduler.calendars.version(name)
    return tagged(reply(context.scheduler.calendars.get(name), version=version), version)


def _moves(context: WebContext, change: Callable[..., list[Move]], *, dry_run: bool) -> Reply:
    def work(joined: WebContext) -> Any:
        moves = change(by=joined.by, connection=joined.connection, dry_run=dry_run)
        return list(map(shown, moves)), sorted(
            {move.schedule.owner for move in moves if move.ends and move.schedule.owner}
        )

    items, bereft = once(context, work)
    if dry_run:
        warnings = [f"Instance {id} would get nothing more from its schedule, and may wait for ever." for id in bereft]
    else:
        warnings = [text for id in bereft[:_MOST_CHECKED] if (text := left_waiting(context.scheduler, id))]
        if rest := bereft[_MOST_CHECKED:]:
            warnings.append(f"The schedules of {counted(len(rest), 'more instance')} have ended too: see the problems.")
    return Reply({"items": items, "next": None, "warning": " ".join(warnings) or None})


@router.patch("/calendars/{name:path}", responses=many(Move), dependencies=REPEATABLE)
def edit_calendar(
    context: RequestContext,
    name: str,
    body: CalendarChange,
    version: IfMatch,
    if_none_match: Annotated[Literal["*"] | None, Header(description="With *, 412 if the name is taken.")] = None,
) -> Reply:
    """Creates or changes a calendar, and answers with the schedules that this moved, and any `warning`."""
    edit = partial(context.scheduler.calendars.edit, name, if_version=version, new=bool(if_none_match))
    return _moves(context, partial(edit, **body.model_dump(exclude={"dry_run"})), dry_run=body.dry_run)


@router.delete("/calendars/{name:path}", responses=many(Move), dependencies=REPEATABLE)
def delete_calendar(context: RequestContext, name: str, version: IfMatch, dry_run: bool = False) -> Reply:
    """Refused while a schedule or another calendar uses it."""
    return _moves(context, partial(context.scheduler.calendars.delete, name, if_version=version), dry_run=dry_run)


@router.get("/openapi.json", include_in_schema=False)
def describe_api(request: Request) -> Reply:
    document = request.app.openapi()
    components = document["components"] | {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
    servers = [{"url": request.scope.get("root_path") or "/"}]
    paths = document["paths"] | {"/health": {"get": document["paths"]["/health"]["get"] | {"security": []}}}
    return Reply(document | {"components": components, "paths": paths, "servers": servers, "security": [{"token": []}]})

"""The options for SpiffArena. Its keys come only from the environment, since anyone can read a command line."""

import os
from typing import TYPE_CHECKING, Annotated

from bpmn_schedule.cli.options import text_option

if TYPE_CHECKING:
    from bpmn_schedule.web.arena import ArenaSettings

_PREFIX = "BPMN_SCHEDULE_ARENA_"

UrlOption = Annotated[
    str | None,
    text_option(
        "--arena-url",
        value="URL",
        help=f"Arena's API, which then runs the instances. Needs ${_PREFIX}API_KEY and ${_PREFIX}CONNECTOR_KEY.",
        panel="SpiffArena",
    ),
]
UpstreamOption = Annotated[
    str | None,
    text_option(
        "--arena-upstream-url",
        value="URL",
        help=f"The connector proxy that gets all other commands, with ${_PREFIX}UPSTREAM_KEY if it needs one.",
        panel="SpiffArena",
    ),
]


def arena_settings(url: str | None, upstream_url: str | None = None) -> "ArenaSettings | None":
    given = {f"{_PREFIX}URL": url, f"{_PREFIX}UPSTREAM_URL": upstream_url}
    environment = {**os.environ, **{name: value for name, value in given.items() if value}}
    if not any(name.startswith(_PREFIX) for name in environment):
        return None
    from bpmn_schedule.web.arena import ArenaSettings

    return ArenaSettings.from_environment(environment)

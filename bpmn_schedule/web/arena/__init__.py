"""SpiffArena: the connector proxy that its diagrams call, and the host adapter that calls it back."""

from bpmn_schedule.web.arena.adapter import ArenaHost
from bpmn_schedule.web.arena.connector import connector_router
from bpmn_schedule.web.arena.settings import ArenaSettings

__all__ = ["ArenaHost", "ArenaSettings", "connector_router"]

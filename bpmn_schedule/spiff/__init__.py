"""Reading, checking and running BPMN diagrams: all knowledge of SpiffWorkflow lives here."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bpmn_schedule.spiff.plugin import SchedulePlugin

__all__ = ["SchedulePlugin"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that reading a diagram does not import SpiffWorkflow's runtime.
    if name == "SchedulePlugin":
        from bpmn_schedule.spiff.plugin import SchedulePlugin

        return SchedulePlugin
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

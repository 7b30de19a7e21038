"""For process designers: check diagrams, simulate them, and write templates for a modeler."""

from bpmn_schedule.designer.checking import check
from bpmn_schedule.designer.pace import SimulationTooLong
from bpmn_schedule.designer.scenario_file import InvalidScenario
from bpmn_schedule.designer.simulating import simulate
from bpmn_schedule.designer.simulation import Delay, Entry, SimulatedInstance, Simulation
from bpmn_schedule.designer.starting import write_starter
from bpmn_schedule.designer.templates import write_templates
from bpmn_schedule.spiff.finding import Finding

__all__ = [
    "Delay",
    "Entry",
    "Finding",
    "InvalidScenario",
    "SimulatedInstance",
    "Simulation",
    "SimulationTooLong",
    "check",
    "simulate",
    "write_starter",
    "write_templates",
]

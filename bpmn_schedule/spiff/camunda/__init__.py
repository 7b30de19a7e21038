"""Diagrams drawn in Camunda Modeler, rewritten into what SpiffWorkflow's own parser reads."""

from bpmn_schedule.spiff.camunda.service_calls import ServiceSettings, service_parameters
from bpmn_schedule.spiff.camunda.translation import translate

__all__ = ["ServiceSettings", "service_parameters", "translate"]

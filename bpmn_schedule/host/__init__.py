"""Our own durable host: deployments, instances and their waits. It is a HostAdapter like any other."""

from bpmn_schedule.host.deploying import Deployment
from bpmn_schedule.host.host import Host
from bpmn_schedule.host.stepping import Invocation
from bpmn_schedule.spiff.context import BpmnError, StepFailed
from bpmn_schedule.spiff.finding import Finding, InvalidDiagram

__all__ = ["BpmnError", "Deployment", "Finding", "Host", "InvalidDiagram", "Invocation", "StepFailed"]

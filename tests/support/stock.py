"""Stock SpiffWorkflow under each of its parsers."""

from lxml import etree
from SpiffWorkflow.bpmn import BpmnWorkflow
from SpiffWorkflow.bpmn.parser import BpmnParser
from SpiffWorkflow.bpmn.serializer import DEFAULT_CONFIG, BpmnWorkflowSerializer
from SpiffWorkflow.bpmn.serializer.default.task_spec import BpmnTaskSpecConverter
from SpiffWorkflow.bpmn.specs.defaults import ServiceTask
from SpiffWorkflow.camunda.parser import CamundaParser
from SpiffWorkflow.camunda.serializer import DEFAULT_CONFIG as CAMUNDA_CONFIG
from SpiffWorkflow.spiff.parser import SpiffBpmnParser
from SpiffWorkflow.spiff.serializer import DEFAULT_CONFIG as SPIFF_CONFIG

# What these parsers make, and their stock serializers lack.
MISSING = {ServiceTask: BpmnTaskSpecConverter}
PARSERS = {
    "spiff": (SpiffBpmnParser, SPIFF_CONFIG),
    "plain": (BpmnParser, DEFAULT_CONFIG | MISSING),
    "camunda": (CamundaParser, DEFAULT_CONFIG | CAMUNDA_CONFIG | MISSING),
}


class Parsed:
    def __init__(self, diagram, parser):
        kind, config = PARSERS[parser]
        parser = kind()
        parser.add_bpmn_xml(etree.fromstring(diagram))
        self.specs = {id: (parser.get_spec(id), parser.get_subprocess_specs(id)) for id in parser.get_process_ids()}
        self.serializer = BpmnWorkflowSerializer(BpmnWorkflowSerializer.configure(config))

    def new(self, process, **variables):
        workflow = BpmnWorkflow(*self.specs[process])
        workflow.task_tree.data.update(variables)
        return workflow

"""A translated diagram in SpiffWorkflow's own engine, which knows nothing of this package."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from lxml import etree
from RestrictedPython import safe_builtins
from SpiffWorkflow.bpmn import BpmnWorkflow
from SpiffWorkflow.bpmn.script_engine import PythonScriptEngine, TaskDataEnvironment
from SpiffWorkflow.spiff.parser import SpiffBpmnParser

from bpmn_schedule.spiff.camunda import camunda_value, service_parameters, translate
from tests.bpmn.camunda.drawing import diagram, flow, io8, job8, process, script8

NOW = datetime(2027, 3, 1, 9, tzinfo=UTC)
CLOCK = {"now": lambda: NOW}
TYPES = {"date": date, "datetime": datetime, "timedelta": timedelta, "Decimal": Decimal, "today": NOW.date}
SANDBOX = {"__builtins__": safe_builtins, "camunda_value": camunda_value}


@pytest.mark.parametrize("names", [CLOCK, CLOCK | TYPES, CLOCK | SANDBOX], ids=["clock", "types", "sandbox"])
def test_expressions_run(names):
    gateway = '<exclusiveGateway id="g" default="g_p_end"/>'
    branch = script8("due", '=today() + @"P1M"') + flow("set_due", "p_end")
    branch += flow("g", "set_due", "=total = 0.3 and date = null and approver = null")
    root = etree.fromstring(diagram(process(script8("total", "=sum(prices[item < 1])"), gateway, extra=branch)))
    warning, note = translate(root, "a.bpmn", sandboxed="camunda_value" in names)
    assert (warning.severity, warning.element, "in UTC" in warning.problem) == ("warning", "set_due", True)
    assert (note.severity, "ISO 8601 text" in note.problem) == ("note", True)
    parser = SpiffBpmnParser()
    parser.add_bpmn_xml(root)
    workflow = BpmnWorkflow(parser.get_spec("p"), script_engine=PythonScriptEngine(TaskDataEnvironment(dict(names))))
    workflow.task_tree.children[0].data["prices"] = [0.1, 5, 0.2]

    workflow.do_engine_steps()

    assert workflow.data == {"prices": [0.1, 5, 0.2], "total": 0.3, "due": "2027-04-01"}


def test_a_parameter_is_evaluated_by_plain_eval():
    root = etree.fromstring(diagram(process(job8(io8({"a": "=n + 1", "b.c": "=a * 2"})))))
    parameters = service_parameters(root)["task"].parameters
    assert {name: eval(text, {}, {"n": 1}) for name, text in parameters.items()} == {"a": 2, "b": {"c": 4}}

"""A difference from the modeler's engine that depends on values is logged when it happens, and only then."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest

from bpmn_schedule.bpmn.engine.context import BpmnError
from bpmn_schedule.bpmn.expressions import feel, notices
from tests.bpmn.camunda.drawing import diagram, job8, node, process, script8
from tests.bpmn.conftest import Instance
from tests.bpmn.dmn.tables import camunda7, dmn, spiff, table
from tests.support.history import sqlite_only

NOON = "2027-03-01T12:00:00Z"


@pytest.fixture
def logged(caplog):
    notices.warn_once.cache_clear()
    return lambda: [record.getMessage() for record in caplog.records if record.name == "bpmn_schedule.differences"]


@pytest.mark.parametrize(
    ("text", "alike", "different", "words"),
    [
        (f'date and time(x) = @"{NOON}"', NOON, "2027-03-01T13:00:00+01:00", "two zones"),
        (f'date and time(x) <= @"{NOON}"', "2027-03-01T12:00:00+01:00", "2027-03-01T13:00:00+01:00", "two zones"),
        (f'list contains([@"{NOON}"], date and time(x))', NOON, "2027-03-01T13:00:00@Europe/Rome", "two zones"),
        ('@"P1D" * x', 2.0, 1.5, "fraction"),
        ('x * @"P1Y"', 2, 0.5, "fraction"),
        ('duration(x) / @"PT1H"', "P1D", "PT90M", "fraction"),
        ('@"PT1S" / x', 8, 3, "fraction"),
        ("string(duration(x))", "PT1S", "PT1.5S", "fraction"),
        ("duration(x) / 2", "P40D", "P50D", "overflows"),
        ("-x", 1, feel.expression('@"P1D"').value({}, None), "negates"),
        ('time(x) - @"10:00:00Z"', "11:00:00Z", "09:00:00Z", "drops the sign"),
        ("date(x)", "2027-03-01", NOON, "takes the date"),
        ("date and time(x)", "2027-03-01T12:00", "2027-03-01 12:00", "in a form"),
        ("date and time(x)", "2027-03-01T12:00:00-05:00", "2027-03-01T12:00:00-0500", "in a form"),
        ("date and time(x)", "2027-03-01T12:00-05:00[EST5EDT]", "2027-03-01T12:00[Europe/Rome]", "in a form"),
        ("time(x)", "12:00:00+01:00", "12:00+01:00", "in a form"),
        ("time(x)", "12:00:00.123456000", "12:00:00.123456789", "nanoseconds"),
        ('x[item != ""]', ["a"], ["_"], "in a filter"),
        ("substring(x, 2)", "éa", "🙂a", "one character"),
        ("sqrt(x)", 16, 2, "34 digits"),
        ("log(x)", 1, 2, "34 digits"),
        ("exp(x)", 0, 1000, "34 digits"),
        ("stddev(1, 2, x)", 3, 4, "34 digits"),
        ("4 ** x", 0.5, 0.3, "34 digits"),
    ],
)
def test_feel(logged, text, alike, different, words):
    def value(x):
        return feel.expression(text).value({"x": x}, lambda: datetime.now(UTC))

    assert (value(alike) is not None, logged()) == (True, [])
    assert value(different) == value(different) is not None
    [line] = logged()
    assert text[:30] in line
    assert words in line


@sqlite_only
@pytest.mark.parametrize(
    ("task", "decision", "alike", "different", "words"),
    [
        (camunda7(), table(["x:date"], ["r"], ("", "1")), NOON, "2027-03-01T12:00:00+01:00", "ignores the offset"),
        (camunda7(), table(["x:date"], ["r"], ("", "1")), NOON, "2027-03-01T12:00:00.5", "fraction of a second"),
        (camunda7(), table(["x"], ["r"], ("", "x"), ("", "0.2"), policy="COLLECT+SUM"), 0.5, 0.1, "rounding"),
        (spiff(), table(["1"], ["x"], ("", "1"), policy="COLLECT"), 0, [5, 6], "would mix"),
    ],
    ids=range(4),
)
def test_decisions(host, logged, task, decision, alike, different, words):
    host.deploy(diagram(process(task)), dmn(decision))
    host.start("p", {"x": alike})
    assert logged() == []
    host.start("p", {"x": different})
    assert [words in line for line in logged()] == [True]


def test_a_field_that_cannot_name_a_variable(logged):
    Instance(diagram(process(job8())), {}, saving=False, services={"mail/Send": lambda: {"due-date": 1, "sent": 2}})
    assert logged() == ["At task, the field 'due-date' cannot name a variable, as it would in Camunda."]


@pytest.mark.parametrize(("data", "count"), [({}, 0), ({"error": "my own"}, 1)])
def test_a_catch_that_replaces_a_variable(logged, data, count):
    def bounce():
        raise BpmnError("BOUNCED")

    catch = node("boundaryEvent", attributes='attachedToRef="task"', body="<errorEventDefinition/>", name="catch")
    Instance(diagram(process(job8(), extra=catch)), data, saving=False, services={"mail/Send": bounce})
    assert ["replaces the variable 'error'" in line for line in logged()] == [True] * count


@pytest.mark.parametrize(("data", "count"), [({}, 0), ({"payload": "my own"}, 1)])
def test_a_message_that_replaces_a_variable(logged, data, count):
    waits = [node("receiveTask", attributes='messageRef="m"', name=name) for name in "ab"]
    instance = Instance(diagram('<message id="m" name="paid"/>', process(job8(), *waits)), data, saving=True)
    assert [instance.send("paid", {"n": n}) for n in (1, 2)] == [True, True]
    assert logged() == ["a replaces the variable 'payload' with what it caught. Camunda would not."] * count


def test_a_program_that_sets_up_no_logging_sees_it():
    code = f"""
from bpmn_schedule import Scheduler
from bpmn_schedule.host import Host
host = Host(Scheduler("sqlite://"))
host.deploy({diagram(process(script8("root", "=sqrt(x)")))!r})
host.start("p", {{"x": 2}})
"""
    assert (
        "34 digits" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr
    )

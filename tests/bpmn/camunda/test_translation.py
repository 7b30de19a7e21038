"""What a Camunda diagram is refused or warned for, and what is left alone."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from bpmn_schedule.bpmn.finding import InvalidDiagram
from bpmn_schedule.spiff.camunda import service_parameters, translate
from tests.bpmn.camunda.drawing import diagram, flow, io7, io8, job7, job8, node, process

PROCESSES = Path(__file__).parents[3] / "processes"
GROOVY = '<camunda:script scriptFormat="groovy">1</camunda:script>'
OUTPUT_COLLECTION = (
    '<multiInstanceLoopCharacteristics><extensionElements><zeebe:loopCharacteristics inputCollection="=a"'
    ' outputCollection="b"/></extensionElements></multiInstanceLoopCharacteristics>'
)


def findings_for(*nodes, **options):
    return translate(etree.fromstring(diagram(process(*nodes, **options))), "a.bpmn")


@pytest.mark.parametrize(
    "xml",
    [
        *(path.read_bytes() for path in sorted(PROCESSES.glob("*.bpmn"))),
        diagram(process('<scriptTask id="task"><script>price = "${4}"</script></scriptTask>')),
    ],
    ids=range(len(list(PROCESSES.glob("*.bpmn"))) + 1),
)
def test_other_diagrams_are_left_alone(xml):
    root = etree.fromstring(xml)
    assert translate(root, "a.bpmn") == []
    assert etree.tostring(root) == etree.tostring(etree.fromstring(xml))


@pytest.mark.parametrize(
    ("task", "severity", "problem"),
    [
        (node("userTask", attributes='camunda:class="com.example.Mail"'), "error", "is supported on service"),
        (node("task", '<camunda:executionListener event="start" class="a.B"/>'), "error", "no listeners"),
        (node("task", '<zeebe:somethingNew level="1"/>'), "error", "'zeebe:somethingNew' is not supported"),
        (node("businessRuleTask", '<zeebe:calledDecision decisionId="d"/>'), "error", "DMN"),
        (node("scriptTask", attributes='scriptFormat="groovy" camunda:asyncBefore="true"'), "error", "groovy"),
        (job7(io7({"to": GROOVY})), "error", "groovy"),
        (job7(io7({"to": "${mailer.address()}"})), "error", "Java method"),
        (job8(io8({"to": "=some x in a where x"})), "error", "cannot be read"),
        (job8(io8(outputs={"a = 1\nimport os\nb": "=1"})), "error", "cannot name a variable"),
        (job8(operator="=kind"), "error", "is an expression"),
        (job8(operator=""), "error", "no topic or job type"),
        (job8(body=OUTPUT_COLLECTION), "error", "output element"),
        (job8(tag="intermediateThrowEvent"), "error", "throw events only"),
        (node("userTask", io8({"a": "=1"})), "error", "local variables"),
        (
            node("callActivity", '<zeebe:calledElement processId="q" propagateAllChildVariables="false"/>'),
            "error",
            "shares",
        ),
        (node("callActivity", '<camunda:in source="a" target="b"/>', 'calledElement="q"'), "error", "shares"),
        (node("userTask", attributes='camunda:assignee="demo"'), "warning", "no users"),
        (node("userTask", '<zeebe:userTask/><zeebe:formDefinition formId="f"/>'), "warning", "no form"),
        (node("task", "<spiffworkflow:preScript/>" + io7({"a": "1"})), "warning", "SpiffWorkflow's extensions"),
    ],
    ids=lambda value: value[:24],
)
def test_what_has_no_translation_is_named_with_its_element_and_line(task, severity, problem):
    [finding] = findings_for(task)
    assert (finding.severity, finding.file, finding.line, finding.element) == (severity, "a.bpmn", 3, "task")
    assert problem in finding.problem
    assert finding.fix


def test_one_run_shows_every_error():
    findings = findings_for(job8(io8({"a": "=1 +", "b": "=f()"})), extra=flow("task", "task", "approved"))
    assert [each.element for each in findings if each.severity == "error"] == ["task", "task", "task_task"]


def test_too_many_merges_are_refused():
    jobs = [job8(io8({"to": f"=v{number}"}), name=f"t{number}") for number in range(230)]
    [finding] = findings_for(*jobs)
    assert (finding.severity, finding.fix) == ("error", "Split the diagram into several files.")


def test_a_pool_that_is_only_a_sketch_is_not_judged():
    sketch = process(node("serviceTask", attributes='camunda:class="a.B"')).replace('"true"', '"false"')
    assert translate(etree.fromstring(diagram(sketch)), "a.bpmn") == []


def test_new_elements_keep_the_lines_of_their_sources():
    root = etree.fromstring(diagram(process(job8("\n" + io8({"to": "me"})))))
    translate(root, "a.bpmn")
    assert [root.find(f".//{{*}}{tag}").sourceline for tag in ("serviceTaskOperator", "parameter")] == [3, 4]


@pytest.mark.parametrize("path", sorted(PROCESSES.rglob("dunning*.bpmn")), ids=lambda path: path.stem)
def test_service_parameters_are_the_same_in_every_flavour(path):
    root = etree.parse(path).getroot()
    before = etree.tostring(root)

    call = service_parameters(root, prefix="schedule/")["schedule_reminders"]

    assert call.operator == "schedule/SimpleScheduleEvent"
    assert [eval(call.parameters[name]) for name in ("event", "repeat_interval", "repeat_count")] == [
        "remind",
        "P3D",
        4,
    ]
    assert etree.tostring(root) == before


def test_service_parameters_refuse_only_the_tasks_asked_for():
    root = etree.fromstring(diagram(process(job8(io8({"to": "=f()"})))))
    assert service_parameters(root, prefix="schedule/") == {}
    with pytest.raises(InvalidDiagram, match="'f' is not supported"):
        service_parameters(root)


@given(st.sampled_from(sorted(PROCESSES.glob("camunda/*.bpmn"))), st.randoms(use_true_random=False))
@settings(derandomize=True, deadline=None, max_examples=150)
def test_a_damaged_diagram_gives_findings_or_valid_python(path, random):
    root = etree.parse(path).getroot()
    root.remove(root[-1])
    for _ in range(4):
        nodes = list(root.iterdescendants("*"))
        victim, other = random.choice(nodes), random.choice(nodes)
        junk = random.choice(["", "=", "${", "=a.b", "${a}", "'\n{0}", "a.b", "_a"])
        match random.randrange(4):
            case 0 if victim.attrib:
                victim.set(random.choice(victim.keys()), junk)
            case 1 if victim.attrib:
                del victim.attrib[random.choice(victim.keys())]
            case 2:
                victim.tag = other.tag
            case _:
                victim.append(etree.Comment("note"))

    findings = translate(root, "a.bpmn")

    assert all(finding.problem and finding.fix and finding.line for finding in findings)
    for script in root.iter("{*}preScript", "{*}postScript"):
        compile(script.text, "script", "exec")
    for parameter in root.iter("{*}parameter"):
        compile(parameter.get("value"), "parameter", "eval")

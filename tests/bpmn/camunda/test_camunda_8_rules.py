"""Where Camunda 8's engine decides what BPMN leaves open."""

import pytest

from bpmn_schedule.bpmn.engine import correlation
from bpmn_schedule.bpmn.engine.context import StepFailed
from bpmn_schedule.bpmn.parser.diagram import read_diagram
from bpmn_schedule.bpmn.parser.program import Program
from tests.bpmn.camunda.drawing import diagram, flow, io8, job8, node, process, script8

PAID = node("message", '<zeebe:subscription correlationKey="=invoice"/>', 'name="paid"', name="m")
ON_PAID = '<messageEventDefinition messageRef="m"/>'
BOUNDARY = node("boundaryEvent", attributes='attachedToRef="task"', body=ON_PAID, name="paid")
HANDLER = node("subProcess", "", 'triggeredByEvent="true"', node("startEvent", body=ON_PAID, name="paid"), "handler")


def each(output="", item="item"):
    collected = output and f'outputCollection="all" outputElement="{output}"'
    settings = f'<zeebe:loopCharacteristics inputCollection="=[1, 2]" inputElement="{item}" {collected}/>'
    return node("multiInstanceLoopCharacteristics", settings, name="each")


@pytest.mark.parametrize("catch", [BOUNDARY, HANDLER], ids=["boundary", "event subprocess"])
@pytest.mark.parametrize(("data", "problem"), [({}, "key is None"), ({"invoice": [1]}, "text or a number")])
def test_a_key_that_nothing_could_match_fails_the_step(run, catch, data, problem):
    with pytest.raises(StepFailed, match=f"paid: .*'=invoice'.*{problem}"):
        run(PAID, process(node("userTask"), extra=catch), **data)


@pytest.mark.parametrize("corrected", [False, True])
def test_a_key_stays_as_it_was_unless_an_operator_corrects_it(run, corrected):
    instance = run(PAID, process(script8("invoice", "=2"), node("userTask"), extra=HANDLER), invoice=1)
    instance.run.set_variables({"invoice": 3} if corrected else {"other": 3})
    assert [instance.send("paid", {"invoice": n}) for n in (2, 1, 3)] == [False, not corrected, corrected]


@pytest.mark.parametrize("key", [True, [1, 2]])
def test_a_catch_stored_without_its_key_still_matches_on_one_that_is_now_refused(run, monkeypatch, key):
    with monkeypatch.context() as released:
        released.setattr(correlation, "subscribe", lambda *_: None)
        instance = run(PAID, process(node("userTask"), extra=HANDLER), invoice=key)
    assert [instance.send("paid", {"invoice": each}) for each in (False, key)] == [False, True]


def keys(instance):
    return [key for wait in instance.run.waits() if wait.correlation for key in wait.correlation.values()]


def move(instance, *parts):
    instance.program = Program("p", {"p": read_diagram(diagram(*parts), "new.bpmn")})
    return instance.run.move(instance.program, {}, ())[0]


TWO_TASKS = process(node("userTask", name="first"), node("userTask"), extra=HANDLER)


def test_a_corrected_key_stays_as_it_was_corrected(run):
    instance = run(PAID, TWO_TASKS, invoice=1)
    instance.run.set_variables({"invoice": 2})
    instance.complete("first", invoice=3)
    assert keys(instance) == ["2"]


def test_correcting_one_item_leaves_the_key_of_another(run):
    inside = node("userTask", name="first") + node("userTask", name="second") + flow("first", "second") + HANDLER
    instance = run(PAID, process(node("subProcess", body=each(item="invoice") + inside)))
    instance.complete("first", invoice=8)
    instance.run.set_variables({"invoice": 9}, at="first")
    assert keys(instance) == ["1", "9"]


def test_a_move_keeps_a_key_and_works_out_a_changed_one(run):
    instance = run(PAID, process(script8("invoice", "=2"), node("userTask", name="first"), extra=HANDLER), invoice=1)
    assert (move(instance, PAID, TWO_TASKS), keys(instance)) == ([], ["1"])
    assert move(instance, PAID.replace("=invoice", "=invoice * 10"), TWO_TASKS) == []
    instance.complete("first", invoice=3)
    assert keys(instance) == ["20"]
    assert (move(instance, PAID, TWO_TASKS), keys(instance)) == ([], ["3"])


def test_no_move_leaves_a_catch_with_no_key(run):
    waiting = process(node("receiveTask", attributes='messageRef="m"'))
    [problem] = move(run(PAID, waiting, invoice=1), PAID.replace("=invoice", "=order"), waiting)
    assert "'=order'" in problem


def test_the_key_of_a_boundary_event_is_read_outside_its_activity(run):
    inside = node("userTask", name="ask") + HANDLER.replace('id="paid"', 'id="inner"')
    drawn = process(node("subProcess", io8({"invoice": "=2"}), body=inside), extra=BOUNDARY)
    waits = run(PAID, drawn, invoice=1).run.waits()
    assert {each.element: [*each.correlation.values()] for each in waits if each.correlation} == {
        "paid": ["1"],
        "inner": ["2"],
    }


def test_an_event_subprocess_subscribes_after_the_start_event(run):
    start = node("startEvent", io8((), {"invoice": "=order.invoice"}), name="p_start")
    drawn = process(node("userTask"), extra=HANDLER).replace('<startEvent id="p_start"/>', start)
    assert run(PAID, drawn, order={"invoice": 7}, invoice=1).send("paid", {"invoice": 7})


def test_an_event_subprocess_reads_its_timer_from_the_starting_message(run):
    timer = "<timerEventDefinition><timeDuration>=term</timeDuration></timerEventDefinition>"
    listener = (
        '<zeebe:executionListeners><zeebe:executionListener eventType="end" type="log"/></zeebe:executionListeners>'
    )
    drawn = process(node("userTask"), extra=HANDLER.replace(ON_PAID, timer))
    drawn = drawn.replace('<startEvent id="p_start"/>', node("startEvent", listener, body=ON_PAID, name="p_start"))
    assert run(PAID, drawn, payload={"term": "P3D"}).wait("paid").text == "P3D"


def test_a_name_must_be_text(run):
    with pytest.raises(StepFailed, match="must give text, but it gave 25"):
        run('<message id="m" name="=kind"/>', process(node("receiveTask", attributes='messageRef="m"')), kind=25)


def test_a_signal_carries_the_inputs_of_its_throw(run):
    signal = '<signalEventDefinition signalRef="s"/>'
    throw = node("intermediateThrowEvent", io8({"month": "=n + 1"}), body=signal)
    instance = run('<signal id="s" name="closed"/>', process(throw), n=2)
    assert [(thrown.name, thrown.payload) for thrown in instance.thrown] == [("closed", {"month": 3})]


@pytest.mark.parametrize("outputs", [{}, {"quote": "=quote"}])
def test_items_do_not_share_the_variable_that_a_path_collects_from(run, outputs):
    asking = node("userTask", name="ask") + node("userTask", name="confirm") + flow("ask", "confirm")
    instance = run(process(node("subProcess", io8((), outputs), body=each("=quote.total") + asking)), quote="mine")
    for total in (10, 20):
        instance.complete("ask", quote={"total": total})
    for _ in range(2):
        instance.complete("confirm")
    assert (instance.run.data["all"], instance.run.data["quote"]) == ([10, 20], "mine")


@pytest.mark.parametrize(
    ("inputs", "passed"), [({}, [{}, {}]), ({"n": "=0"}, [{"n": 0, "item": 1}, {"n": 0, "item": 2}])]
)
def test_a_call_that_passes_only_its_inputs_passes_its_item_with_them(run, inputs, passed):
    called = '<zeebe:calledElement processId="q" propagateAllParentVariables="false"/>'
    call = node("callActivity", called + io8(inputs), body=each())
    instance = run(process(call), process(job8(name="job"), name="q"), secret=1)
    assert [call.data for call in instance.calls] == passed
    assert "item" not in instance.run.data

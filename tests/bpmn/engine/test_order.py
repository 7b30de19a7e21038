"""What must not depend on which branch moves first."""

from itertools import permutations

import pytest

from bpmn_schedule.bpmn.engine.instance import StepFailed
from tests.support import bpmn as b


def flows(*pairs):
    return "".join(b.xml("sequenceFlow", id=f"{a}_{z}", sourceRef=a, targetRef=z) for a, z in map(str.split, pairs))


@pytest.mark.parametrize("branches", list(permutations([["split", "join"], ["split", b.mark("audit"), "join"]])))
def test_an_inclusive_join_waits_for_a_token_that_has_yet_to_enter_it(begin, branches):
    instance = begin(b.start(), b.inclusive("split"), [b.inclusive("join"), b.mark("pay")], *branches)
    assert instance.log == ["audit", "pay"]


def test_of_two_inclusive_joins_the_one_upstream_opens_first(begin):
    instance = begin(
        *(b.start(), b.parallel("split"), b.exclusive("merge"), b.inclusive("last"), b.mark("pay")),
        ["split", b.inclusive("first"), b.exclusive("g"), b.when("True"), "last"],
        *(["g", b.otherwise(), "merge"], [b.task("never"), "first"]),
    )
    assert instance.log == ["pay"]


@pytest.mark.parametrize("order", list(permutations(["g a", "g b", "g stop"])))
def test_branches_move_in_the_order_of_their_ids_wherever_they_are_in_the_file(begin, order):
    parts = [b.mark("b")], [b.mark("a")], [b.end("stop", b.terminate())]
    inner = b.Node("subProcess", "s", body=flows(*order), children=(b.start(), b.parallel("g"), *parts))
    assert begin(b.start(), inner).log == ["a", "b"]


@pytest.mark.parametrize(
    "update", ["new = total + 1\ntotal = new", "if total < 99:\n    more = total + 1\n    total = more"]
)
def test_parallel_items_lose_no_update_that_goes_through_another_variable(begin, update):
    each = b.subprocess("each", b.start(), b.script("a", update), b.user_task("wait"), b.script("z", update))
    instance = begin(b.start(), each.each(times=3), data={"total": 0})
    for _ in range(3):
        instance.complete("wait")
    assert instance.run.data["total"] == 6


@pytest.mark.parametrize("define", [b.escalation, b.error])
def test_what_an_event_subprocess_throws_reaches_its_sibling(begin, define):
    thrower = b.event_subprocess("first", b.start(b.signal("go"), interrupting=False), b.end(define("late")))
    sibling = b.event_subprocess("second", b.start(define("late")), b.mark("caught"))
    instance = begin(b.start(), b.user_task("work"), thrower, sibling)
    instance.send("go")
    assert (instance.log, instance.run.completed) == (["caught"], True)


def test_a_condition_waits_for_its_variable_to_be_set(begin):
    watched = [b.user_task("work")], [b.boundary("on", "work", b.conditional("level == 2")), b.mark("raised")]
    instance = begin(b.start(), b.parallel("g"), b.user_task("set"), *watched, ["g", "work"])
    instance.complete("set", level=2)
    assert instance.log == ["raised"]


def test_any_other_error_in_a_condition_fails(begin):
    with pytest.raises(StepFailed, match=r"on: The expression '1 / 0' failed"):
        begin(b.start(), b.user_task("work"), b.boundary("on", "work", b.conditional("1 / 0")))

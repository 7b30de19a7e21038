import pytest

from bpmn_schedule import InvalidSchedule
from bpmn_schedule.timing import read_pairs


def test_spaces_around_a_name_or_a_value_are_no_part_of_it():
    items = ["Office = Rome ", " Office=New York", "Note=", "Rule=a=b"]
    assert read_pairs(items, "only", "NAME=VALUE") == {"Office": ["Rome", "New York"], "Note": [""], "Rule": ["a=b"]}


@pytest.mark.parametrize("item", ["Office", " =Rome", ""])
def test_an_item_without_a_name_or_an_equals_sign_is_refused(item):
    with pytest.raises(InvalidSchedule, match="is not written as NAME=VALUE"):
        read_pairs([item], "only", "NAME=VALUE")

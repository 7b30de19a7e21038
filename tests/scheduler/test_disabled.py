import pytest

from bpmn_schedule import InvalidSchedule, Task, parse_timing

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])


def test_a_parsed_dash_cancels_what_has_the_key_but_none_does_not(scheduler):
    scheduler.create(parse_timing("FIXED_DELAY|30s"), Task("job"), key="job")
    with pytest.raises(InvalidSchedule):
        scheduler.create(None, Task("job"), key="job")
    assert scheduler.get("job").state == "active"

    assert scheduler.create(parse_timing("-"), Task("job"), key="job") is None
    assert [schedule.state for schedule in scheduler.schedules()] == ["cancelled"]

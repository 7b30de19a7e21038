"""What stopping a schedule, for a while or for good, does to the work that it has made or would have made."""

import pytest

from bpmn_schedule import Cron, StartProcess, Task
from tests.support.bpmn import diagram, end, process, start


@pytest.fixture
def backend():
    return "sqlite"


def test_a_paused_crons_matches_are_skipped_even_if_it_makes_up_for_outages(scheduler, worker, clock):
    days = []
    scheduler.task("charge")(lambda firing: days.append(firing.scheduled_time.day))
    schedule = scheduler.pause(scheduler.create(Cron("0 9 * * *"), Task("charge"), misfire="all"))
    clock.set("2027-03-05 12:00")
    scheduler.resume(schedule)
    worker.run_until("2027-03-07")
    assert days == [6]


def test_an_end_of_now_stops_a_schedule_and_keeps_its_queued_starts(scheduler, host, worker):
    host.deploy(diagram(process("close", start(), end())))
    scheduler.set_limit(0, "close")
    queued, idle = (scheduler.create(Cron(rule), StartProcess("close")) for rule in ("0 9 * * *", "0 9 1 6 *"))
    worker.run_until("2027-03-03")
    scheduler.run_now(queued)
    for schedule in (queued, idle):
        scheduler.reschedule(schedule, end_time=scheduler.now())
    worker.run_until("2027-03-10")
    scheduler.set_limit(None, "close")
    worker.run_until("2027-03-20")
    begun = sorted(each.data["firing"]["scheduled_time"][:13] for each in host.instances())
    assert begun == ["2027-03-01T09", "2027-03-02T09", "2027-03-03T00"]
    assert [each.state for each in scheduler.schedules()] == ["completed", "completed"]

"""Limits, the order of the queue, and why a firing waits."""

import pytest

from bpmn_schedule import LimitReached, Simple, StartProcess
from tests.support.history import JOBS, sqlite_only, states


@pytest.fixture(autouse=True)
def deployed(host):
    host.deploy(JOBS)


def test_the_queue_lists_and_admits_by_priority_then_time_then_creation(scheduler, host, worker):
    scheduler.set_limit(0)
    hourly = Simple(repeat_interval="PT1H", repeat_count=3)
    scheduler.create(hourly, StartProcess("job", {"n": "a"}))
    scheduler.create(Simple(at="09:00"), StartProcess("other", {"n": "b"}))
    scheduler.create(Simple(at="11:00"), StartProcess("job", {"n": "c"}), priority=1)
    worker.run_until("2027-03-02")
    places = [(scheduler.why(firing).position, firing.data["n"]) for firing in scheduler.queue()]
    assert places == list(enumerate("caaba", 1))
    order = [firing.id for firing in scheduler.queue()]
    for limit in range(1, 6):
        scheduler.set_limit(limit)
        worker.run_due()
        assert [instance.firing_id for instance in host.instances()] == order[:limit]


def test_a_full_process_names_its_holders_and_delays_no_other(scheduler, host, worker):
    scheduler.set_limit(1, "job")
    holder = host.start("job")
    with pytest.raises(LimitReached, match=holder.id):
        host.start("job")
    queued = host.start("job", queue=True)
    scheduler.create(Simple(), StartProcess("quick"))
    worker.run_due()
    why = scheduler.why(queued)
    assert (why.reason, why.position, why.limit, why.holders) == ("limit", 1, 1, [holder.id])
    assert states(scheduler) == [("done", None)]
    host.cancel(holder.id)
    worker.run_due()
    assert scheduler.why(queued).text == "It is done."


@sqlite_only
def test_a_paused_start_keeps_its_place_and_blocks_nobody(scheduler, host, worker):
    scheduler.set_limit(0)
    first, second, third = scheduler.create_many([(Simple(), StartProcess("job"))] * 3)
    worker.run_due()
    scheduler.pause(first)
    for limit in (1, 2, 3):
        scheduler.set_limit(limit)
        worker.run_due()
        scheduler.resume(first)
    assert [instance.schedule_id for instance in host.instances()] == [second.id, first.id, third.id]


@sqlite_only
def test_discarding_a_start_lets_the_next_of_its_schedule_go(scheduler, host, worker):
    scheduler.set_limit(0)
    scheduler.create(Simple(repeat_interval="PT1H", repeat_count=3), StartProcess("quick"))
    worker.run_until("2027-03-02")
    scheduler.discard(list(scheduler.queue())[1])
    scheduler.set_limit(None)
    worker.run_due()
    assert [instance.data["firing"]["number"] for instance in host.instances()] == [1, 3]


@sqlite_only
def test_a_one_off_waits_for_an_overlap_instead_of_being_lost(scheduler, worker):
    scheduler.run_now(scheduler.create(Simple(at="09:00"), StartProcess("job"), overlap="skip"))
    worker.run_until("2027-03-02")
    assert states(scheduler) == [("done", None), ("waiting", "overlap")]

"""Three whole jobs, done with only what the manual describes."""

from collections import defaultdict
from zoneinfo import ZoneInfo

import pytest

from bpmn_schedule import Cron, Event, Hopex, HostAdapter, Scheduler, Simple, StartProcess, Task, Worker
from bpmn_schedule.host import Host
from tests.support import bpmn as b

NEW_YORK = "America/New_York"


@pytest.fixture
def scheduler(clock):
    with Scheduler("sqlite://", clock=clock) as scheduler:
        yield scheduler


@pytest.mark.parametrize(
    ("timing", "days"),
    [
        (Cron("0 21 L * *", timezone=NEW_YORK), ["03-31", "04-30", "07-31", "08-31"]),
        (
            Simple("2027-03-31 21:00", repeat_interval="P1M", timezone=NEW_YORK),
            ["03-31", "04-30", "07-10", "07-31", "08-31"],
        ),
    ],
    ids=["paused months are free", "one bill on resume"],
)
def test_billing_on_the_31st_in_new_york_with_a_pause(scheduler, worker, timing, days):
    billed = []
    scheduler.task("bill")(lambda firing: billed.append(firing.scheduled_time.astimezone(ZoneInfo(NEW_YORK))))
    scheduler.create(timing, Task("bill"), key="subscription")
    worker.run_until("2027-05-10")
    scheduler.pause("subscription")
    worker.run_until("2027-07-11 01:00")
    scheduler.resume("subscription")
    worker.run_until("2027-09-10")
    assert [f"{time:%m-%d %H:%M}" for time in billed] == [f"{day} 21:00" for day in days]


def test_a_nightly_import_for_200_tenants_five_at_once_while_some_fail(scheduler, clock):
    down, imported, open_at_once = set(range(0, 200, 25)), defaultdict(list), set()

    def load(tenant, night):
        open_at_once.add(scheduler.limits()[0].open)
        if tenant in down:
            raise ConnectionError("no answer")
        imported[tenant].append(night)

    host = Host(scheduler, services={"etl/Load": load})
    loading = b.service("load", "etl/Load", tenant="tenant", night="firing.number")
    host.deploy(b.diagram(b.process("import", b.start(), loading, b.end())))
    scheduler.set_limit(5, process="import")
    scheduler.create_many([(Cron("0 2 * * *"), StartProcess("import", {"tenant": tenant})) for tenant in range(200)])
    worker = Worker(scheduler, host)

    for night in ("2027-03-02", "2027-03-03"):
        clock.set(f"{night} 02:00")
        worker.run_due()
    assert imported == {tenant: [1, 2] for tenant in range(200) if tenant not in down}

    down.clear()
    worker.run_until("2027-03-03 02:10")
    assert imported == {tenant: [1, 2] for tenant in range(200)}
    assert max(open_at_once) == 5


def test_an_escalation_from_a_hopex_relative_date_in_a_host_of_ones_own(scheduler):
    daily_from_the_third_day = """
    <scheduling>
      <start hour="09:00:00"><relativedate daysfromreference="3"/></start>
      <dailyrepeat daysperiod="1"><endrepeat repeatnumber="3"/></dailyrepeat>
    </scheduling>"""
    escalated = defaultdict(list)

    class HelpDesk(HostAdapter):
        def start(self, step):
            raise NotImplementedError

        def deliver(self, step):
            time = step.firing.scheduled_time.astimezone(ZoneInfo("Europe/Paris"))
            escalated[step.instance_id].append(f"{time:%d %H:%M}")
            return True

    for ticket, opened in (("solved", "2027-03-01"), ("ignored", "2027-03-24")):
        scheduler.instances.report(ticket, "ticket", catches=["escalate"])
        timing = Hopex(daily_from_the_third_day, reference=opened, timezone="Europe/Paris")
        scheduler.create(timing, Event("escalate", to=ticket))
    worker = Worker(scheduler, HelpDesk())
    worker.run_until("2027-03-04 12:00")
    scheduler.instances.end("solved")
    worker.run_until("2027-04-01")
    assert escalated == {"solved": ["04 09:00"], "ignored": ["27 09:00", "28 09:00", "29 09:00"]}

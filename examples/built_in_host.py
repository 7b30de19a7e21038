"""A diagram that schedules its own reminders, run by the built-in host through ten days of a manual clock.

python examples/built_in_host.py
"""

from pathlib import Path

from bpmn_schedule import Scheduler, Worker
from bpmn_schedule.host import Host
from bpmn_schedule.testing import ManualClock

with Scheduler("sqlite://", clock=ManualClock("2027-03-01T09:00")) as scheduler:
    host = Host(scheduler)
    host.deploy(Path(__file__).with_name("reminder.bpmn"))
    instance = host.start("reminder")
    print(instance.data["plan"]["description"])

    Worker(scheduler, host).run_until("2027-03-11T09:00")
    instance = host.instance(instance.id)
    print(instance.state, "after reminders on", *instance.data["reminded"])

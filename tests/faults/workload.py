"""What the fault run schedules, and the code that its firings run.

Each schedule carries a ticket in its data: its name, first time and interval. So whoever sees a firing can tell when it
was meant to fire without asking the scheduler.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from bpmn_schedule import Event, Simple, StartProcess, Task
from tests.support import bpmn

ROUNDS = 10
RECEIPT = "receipt"

DIAGRAM = bpmn.diagram(
    bpmn.process(
        "listener",
        bpmn.start(),
        bpmn.user_task("wait"),
        bpmn.end(),
        bpmn.boundary("ticked", "wait", bpmn.signal("tick"), interrupting=False),
        bpmn.script("note", "heard.append(firing['number'])"),
        bpmn.end(),
    ),
    bpmn.process("lingering", bpmn.start(), bpmn.catch("rest", bpmn.timer("PT0.05S")), bpmn.end()),
    bpmn.process("brief", bpmn.start(), bpmn.task("work"), bpmn.end()),
)


@dataclass(frozen=True)
class Ticket:
    name: str
    # "plain", "counting" or "spawning" (tasks), "tick" (an event), or "lingering" or "brief" (starts).
    role: str
    first: float
    interval: float
    count: int
    to: str | None = None

    def entry(self):
        data = {"ticket": self.name}
        if self.role == "tick":
            action = Event("tick", data, to=self.to)
        elif self.role in ("lingering", "brief"):
            action = StartProcess(self.role, data)
        else:
            action = Task(self.role, data)
        interval = timedelta(seconds=self.interval) if self.count > 1 else None
        timing = Simple(datetime.fromtimestamp(self.first, UTC), repeat_interval=interval, repeat_count=self.count)
        overlap = "allow" if self.role == "brief" else "queue"
        return timing, action, {"misfire": "all", "overlap": overlap, "retry": "forever"}

    def time_of(self, number):
        return self.first + (number - 1) * self.interval


@dataclass(frozen=True)
class Plan:
    tickets: list[Ticket]
    # By process; None is the overall limit.
    limits: dict[str | None, int]

    @property
    def firings(self):
        return sum(ticket.count for ticket in self.tickets)


def schedule_work(scheduler, host, random, firings, span):
    """At least so many firings, due over the next `span` seconds."""
    host.deploy(DIAGRAM)

    def many(share, count):
        return -(-firings * share // (100 * count))

    listeners = [host.start("listener", {"heard": []}).id for _ in range(many(25, ROUNDS * 5))]
    slots = max(4, firings // 1500)
    limits = {"lingering": slots, "brief": slots, None: len(listeners) + slots * 3 // 2}
    for process, maximum in limits.items():
        scheduler.set_limit(maximum, process)

    now, tickets = scheduler.now().timestamp(), []

    def add(role, count, to=None):
        interval = round(span / count, 3)
        first = round(now + 0.5 + random.random() * interval, 3)
        tickets.append(Ticket(f"{role}-{len(tickets)}", role, first, interval, count, to))

    for listener in listeners:
        add("tick", ROUNDS * 5, listener)
    for role, share, count in (
        ("plain", 40, 1),
        ("counting", 20, ROUNDS),
        ("spawning", 5, 1),
        ("lingering", 4, ROUNDS),
        ("brief", 6, ROUNDS),
    ):
        for _ in range(many(share, count)):
            add(role, count)
    scheduler.create_many(ticket.entry() for ticket in tickets)
    return Plan(tickets, limits)


def register_tasks(scheduler):
    @scheduler.task("plain")
    def plain(firing):
        """Its whole effect is its line in the log."""

    @scheduler.task("counting")
    def counting(firing):
        firing.memory.setdefault("numbers", []).append(firing.number)

    @scheduler.task("spawning")
    def spawning(firing):
        firing.schedules.create(Simple(start_offset="P1Y"), Task(RECEIPT), name=firing.data["ticket"])

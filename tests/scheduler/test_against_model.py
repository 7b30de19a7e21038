"""Random operations, held against a model that shares no code with the scheduler. Times are whole hours."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)

from bpmn_schedule import Cron, Event, InvalidState, Scheduler, Simple, Worker
from bpmn_schedule.testing import ManualClock

ZERO, HOUR = datetime(2027, 3, 1, tzinfo=UTC), timedelta(hours=1)


@dataclass
class Model:
    id: str
    cron: bool
    step: int
    next: int
    count: float
    misfire: str
    state: str = "active"
    used: int = 0
    history: list = field(default_factory=list)

    def work(self, now):
        while self.state == "active" and self.used < self.count and self.next <= now:
            missed = (now - self.next) // self.step if self.misfire == "once" and self.count > 1 else 0
            self.history.append((self.next + missed * self.step, missed))
            self.next, self.used = self.history[-1][0] + self.step, self.used + 1
        if self.state == "active" and self.used >= self.count:
            self.state = "completed"

    def go_on(self, now):
        self.state = "active"
        if self.next <= now:
            self.next = self.match_after(now) if self.cron else now

    def match_after(self, now):
        return (now // self.step + 1) * self.step


class Machine(RuleBasedStateMachine):
    schedules = Bundle("schedules")
    steps, misfires = st.sampled_from([2, 3, 6]), st.sampled_from(["all", "once"])

    def __init__(self, url):
        super().__init__()
        self.now, self.clock, self.models = 0, ManualClock(ZERO), []
        self.scheduler = Scheduler(url, clock=self.clock)
        self.worker = Worker(self.scheduler)

    def teardown(self):
        for model in self.models:
            self.scheduler.cancel(model.id)
        self.scheduler.close()

    def _add(self, timing, *model, misfire):
        self.models.append(Model(self.scheduler.create(timing, Event("ping"), misfire=misfire).id, *model, misfire))
        return self.models[-1]

    @rule(target=schedules, offset=st.integers(-3, 3), step=steps, count=st.integers(1, 4), misfire=misfires)
    def create_simple(self, offset, step, count, misfire):
        timing = Simple(ZERO + (self.now + offset) * HOUR, repeat_interval=f"PT{step}H", repeat_count=count)
        return self._add(timing, False, step, self.now + max(offset, 0), count, misfire=misfire)

    @initialize(target=schedules, step=steps, misfire=misfires)
    def begin(self, step, misfire):
        return multiple(self.create_simple(1, step, 4, misfire), self.create_cron(step, misfire))

    @rule(target=schedules, step=steps, misfire=misfires)
    def create_cron(self, step, misfire):
        first = (self.now // step + 1) * step
        return self._add(Cron(f"0 */{step} * * *"), True, step, first, float("inf"), misfire=misfire)

    @rule(hours=st.sampled_from([5, 1, 2, 9, 14]))
    def move_clock(self, hours):
        self.now += hours
        self.clock.advance(hours * HOUR)

    @rule(model=schedules)
    def pause(self, model):
        if model.state in ("completed", "cancelled"):
            with pytest.raises(InvalidState):
                self.scheduler.pause(model.id)
        else:
            self.scheduler.pause(model.id)
            model.state = "paused"

    @rule(model=schedules)
    def resume(self, model):
        if model.state != "cancelled":
            self.scheduler.resume(model.id)
        if model.state == "paused":
            model.go_on(self.now)

    @rule(hours=st.sampled_from([7, 3, 2, 1]))
    def pause_all_for(self, hours):
        """Chance seldom lines these three up on one schedule."""
        for model in self.models:
            self.pause(model)
        self.move_clock(hours)
        for model in self.models:
            self.resume(model)

    @rule(model=schedules, really=st.integers(0, 3))
    def cancel(self, model, really):
        if really == 3:
            self.scheduler.cancel(model.id)
            model.state = "completed" if model.state == "completed" else "cancelled"

    @rule(model=schedules)
    def run_now(self, model):
        if model.state != "cancelled":
            self.scheduler.run_now(model.id)
            model.history.append((self.now, 0))

    @rule(model=schedules, step=steps, count=st.integers(2, 6))
    def reschedule(self, model, step, count):
        if model.state != "cancelled" and model.cron and step != model.step:
            self.scheduler.reschedule(model.id, expression=f"0 */{step} * * *")
            model.step = step
            model.next = model.match_after(self.now)
        elif model.state != "cancelled" and not model.cron and model.count > 1:
            self.scheduler.reschedule(model.id, repeat_count=count)
            model.count = count
            if model.state == "completed" and model.used < count:
                model.go_on(self.now)

    @invariant()
    def agrees(self):
        self.worker.run_due()
        for model in self.models:
            model.work(self.now)
            firings = self.scheduler.firings(schedule=model.id)
            assert [((each.scheduled_time - ZERO) // HOUR, each.missed) for each in firings] == model.history
            assert self.scheduler.get(model.id).state == model.state


def test_the_scheduler_agrees_with_the_model(tmp_path):
    chosen = settings(max_examples=60, stateful_step_count=15, derandomize=True, deadline=None, database=None)
    run_state_machine_as_test(lambda: Machine(f"sqlite:///{tmp_path}/model.db"), settings=chosen)

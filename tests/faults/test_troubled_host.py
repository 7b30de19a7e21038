"""A host that hangs or raises holds up only its own work."""

import threading

import pytest

from bpmn_schedule import HostAdapter, Simple, StartProcess, Task, Worker

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])


class Quiet(HostAdapter):
    def start(self, step):
        step.save()

    def deliver(self, step):
        return True


def test_a_host_that_cannot_list_its_processes_delays_no_task(scheduler, caplog):
    class Broken(Quiet):
        def processes(self):
            raise RuntimeError("no catalogue")

    ran = []
    scheduler.task("job")(ran.append)
    scheduler.create_many([(Simple(), StartProcess("close")), (Simple(), Task("job"))])
    Worker(scheduler, Broken()).run_due()
    assert len(ran) == 1
    assert caplog.text.count("RuntimeError: no catalogue") == 1

    Worker(scheduler, Quiet()).run_due()
    assert [instance.process for instance in scheduler.instances.list()] == ["close"]


def test_a_host_that_hangs_when_asked_what_has_ended_delays_no_task(scheduler):
    asked, release, ran = threading.Event(), threading.Event(), threading.Event()

    class Hanging(Quiet):
        def ended(self, ids):
            asked.set()
            release.wait(60)
            return ()

    scheduler.task("job")(lambda firing: ran.set())
    scheduler.instances.report("one", "close")
    with Worker(scheduler, Hanging()):
        assert asked.wait(30)
        scheduler.create(Simple(), Task("job"))
        assert ran.wait(30)
        release.set()

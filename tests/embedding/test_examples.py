"""The programs in examples/ do what they say."""

import re
import runpy
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

EXAMPLES = Path(__file__).parents[2] / "examples"
OUTPUTS = {
    "quickstart.py": r"Hello, world\ntidy runs every day at 03:00",
    "bundled_host.py": r"completed after reminders on 2027-03-04 2027-03-07 2027-03-10\n",
    "own_host.py": r"first was reminded on 2027-03-04 2027-03-07 2027-03-10\nsecond was reminded on 2027-03-13 ",
    "celery_app.py": r"Report (\w+) for ops\nFiring \1 was handed on",
}


def test_every_example_is_tested():
    assert {path.name for path in EXAMPLES.glob("*.py")} == {*OUTPUTS, "fastapi_app.py"}


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_program(name, tmp_path):
    done = subprocess.run([sys.executable, EXAMPLES / name], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(OUTPUTS[name], done.stdout)


def test_the_fastapi_application(tmp_path, monkeypatch):
    monkeypatch.setenv("BPMN_SCHEDULE_DB", f"sqlite:///{tmp_path}/orders.db")
    example, done = runpy.run_path(EXAMPLES / "fastapi_app.py"), threading.Event()
    with example["scheduler"] as scheduler:
        scheduler.signals.firing_done.connect(lambda firing: done.set(), weak=False)
        with TestClient(example["app"]) as client:
            assert client.put("/orders/7").status_code == 201
            assert client.put("/orders/7").status_code == 409
            assert done.wait(20)
            assert client.get("/orders/7").json() == {"state": "confirmed"}
            assert client.get("/health").json()["ok"]
        assert (len(list(scheduler.schedules())), scheduler.status().workers) == (1, [])

"""The pytest plugin, as a designer's own project gets it from the installed package."""

import subprocess
import sys

from bpmn_schedule.designer import write_starter

TESTS = """
import sys

def test_nothing_heavy_is_loaded():
    assert "bpmn_schedule.pytest_plugin" in sys.modules and "sqlalchemy" not in sys.modules

def test_payment(simulate):
    month = simulate("reminders.bpmn", scenario="reminders.scenario.yaml")
    assert len(month.fired("remind", "pays on day 7")) == 2

def test_problem(simulate):
    simulate("reminders.bpmn", until="day 9", scenario={"messages": [{"message": "paid", "to": "reminders"}] * 2})
"""


def test_scenarios_become_tests(tmp_path):
    write_starter(tmp_path)
    (tmp_path / "test_reminders.py").write_text(TESTS)
    run = subprocess.run([sys.executable, "-m", "pytest", "-q", tmp_path], cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 2 passed" in run.stdout, run.stdout
    assert "paid reaches nobody" in run.stdout

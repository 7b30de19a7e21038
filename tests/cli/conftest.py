"""The command line, run in this process or as a real one, in an empty folder."""

import json
import os
import queue
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from bpmn_schedule import Scheduler
from bpmn_schedule.cli import main


class Cli:
    def __init__(self, capsys):
        self._capsys = capsys

    def run(self, *arguments):
        code = main([str(argument) for argument in arguments])
        return code, *self._capsys.readouterr()

    def __call__(self, *arguments):
        code, out, err = self.run(*arguments)
        assert (code, err) == (0, "")
        return out

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def error(self, *arguments):
        code, out, err = self.run(*arguments)
        assert (code, out) == (1, "")
        assert err.startswith("Error: ")
        assert "Traceback" not in err
        return err


class Program:
    """The command as a process of its own, whose output is read as it comes."""

    def __init__(self, *arguments):
        command = [sys.executable, "-m", "bpmn_schedule", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.heard, self._lines = "", queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(None)

    def line_with(self, text):
        while line := self._lines.get(timeout=60):
            self.heard += line
            if text is not None and text in line:
                return line
        assert text is None, self.heard
        return None

    def finish(self, signal=None):
        if signal:
            self.process.send_signal(signal)
        self.line_with(None)
        assert "Traceback" not in self.heard
        return self.process.wait(60)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in list(os.environ):
        if name.startswith("BPMN_SCHEDULE_") or name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LOGNAME", "operator")
    yield tmp_path
    sys.modules.pop("shop", None)


@pytest.fixture
def cli(capsys):
    return Cli(capsys)


@pytest.fixture
def program():
    started = []

    def start(*arguments):
        started.append(Program(*arguments))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.wait()


@pytest.fixture
def stored(folder):
    """The scheduler of the command's default database."""
    with Scheduler(f"sqlite:///{folder}/bpmn-schedule.db") as scheduler:
        yield scheduler


@pytest.fixture
def write():
    def write(name, content):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write

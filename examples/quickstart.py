"""A recurring task and a one-off, kept in schedules.db in the working folder.

python examples/quickstart.py
"""

import threading

from bpmn_schedule import Scheduler, Simple, Task, Worker

scheduler = Scheduler("sqlite:///schedules.db")
greeted = threading.Event()


@scheduler.task("tidy", "0 3 * * *")
def tidy(firing):
    firing.memory["runs"] = firing.memory.get("runs", 0) + 1


@scheduler.task("greet")
def greet(firing):
    print(f"Hello, {firing.data['name']}")
    greeted.set()


if __name__ == "__main__":
    scheduler.create(Simple(start_offset="PT1S"), Task("greet", {"name": "world"}))
    # A service would call Worker(scheduler).run(), which works until SIGTERM.
    with Worker(scheduler):
        greeted.wait()
    print("tidy runs", scheduler.get("tidy").description)

"""The database keeps the time, and Celery does the work. A firing is done once the broker has its message.

python examples/celery_app.py

This runs both workers in one process on an in-memory broker. In production, set CELERY_BROKER_URL and run
`celery -A examples.celery_app worker` beside `bpmn-schedule worker --app examples.celery_app:scheduler`.
"""

import threading

from celery import Celery

from bpmn_schedule import Retry, Scheduler, Simple, Task, Worker

app = Celery("reports", broker="memory://", broker_transport_options={"polling_interval": 0.05})
scheduler = Scheduler("sqlite:///schedules.db")
built = threading.Event()


@app.task(name="build_report", bind=True, acks_late=True)
def build_report(self, team):
    # After a crash a firing is handed on again under the same id, and Celery drops no repeats: key the result by it.
    print(f"Report {self.request.id} for {team}")
    built.set()


# Retry() tries for ever, so not even a recurring schedule loses a firing while the broker is down.
@scheduler.task("celery", on_failure=Retry())
def hand_on(firing):
    app.send_task(firing.data["task"], kwargs=firing.data["kwargs"], task_id=firing.id)


if __name__ == "__main__":
    from celery.contrib.testing.worker import start_worker

    schedule = scheduler.create(Simple(), Task("celery", {"task": "build_report", "kwargs": {"team": "ops"}}))
    with start_worker(app, perform_ping_check=False), Worker(scheduler):
        built.wait()
    print("Firing", next(scheduler.firings(schedule=schedule)).id, "was handed on")

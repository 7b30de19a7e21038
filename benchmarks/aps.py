"""APScheduler 3 on psycopg2 with its inline executor, and the obvious way to run BPMN on it with SpiffWorkflow."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from apscheduler.executors.debug import DebugExecutor
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.cron import CronTrigger
from lxml import etree
from SpiffWorkflow.bpmn import BpmnEvent, BpmnWorkflow
from SpiffWorkflow.bpmn.script_engine import PythonScriptEngine
from SpiffWorkflow.bpmn.serializer import BpmnWorkflowSerializer
from SpiffWorkflow.spiff.parser import SpiffBpmnParser
from SpiffWorkflow.spiff.serializer import DEFAULT_CONFIG
from sqlalchemy import Engine, create_engine, text

from benchmarks import work
from benchmarks.harness import drain_rate, ran, seconds, sql

_INSERT = text("INSERT INTO instance VALUES (:id, :state)")
_SELECT = text("SELECT state FROM instance WHERE id = :id FOR UPDATE")
_UPDATE = text("UPDATE instance SET state = :state WHERE id = :id")


class _Services(PythonScriptEngine):
    def call_service(self, task: Any, **call: Any) -> str:
        ran.append(call["operation_params"]["number"]["value"])
        return json.dumps(10)


class _Host:
    """A cached spec, the stock serializer, and one commit for each step."""

    def __init__(self, engine: Engine) -> None:
        parser = SpiffBpmnParser()
        parser.add_bpmn_xml(etree.fromstring(work.ORDER))
        self.engine, self.spec, self.services = engine, parser.get_spec("order"), _Services()
        self.serializer = BpmnWorkflowSerializer(BpmnWorkflowSerializer.configure(DEFAULT_CONFIG))


_hosts: list[_Host] = []


def _start(variables: dict[str, Any]) -> None:
    (host,) = _hosts
    workflow = BpmnWorkflow(host.spec, script_engine=host.services)
    workflow.task_tree.data.update(variables)
    workflow.do_engine_steps()
    with host.engine.begin() as connection:
        connection.execute(_INSERT, {"id": variables["number"], "state": host.serializer.serialize_json(workflow)})


def _deliver(number: int, payload: dict[str, Any]) -> None:
    (host,) = _hosts
    with host.engine.begin() as connection:
        workflow = host.serializer.deserialize_json(connection.execute(_SELECT, {"id": number}).scalar_one())
        workflow.script_engine = host.services
        (waiting,) = workflow.event_manager.tasks.values()
        workflow.send_event(BpmnEvent(waiting.task_spec.event_definition, payload))
        workflow.do_engine_steps()
        assert workflow.completed
        connection.execute(_UPDATE, {"id": number, "state": host.serializer.serialize_json(workflow)})


def _daily(payload: dict[str, Any]) -> None:
    ran.append(payload["number"])


@contextmanager
def _paused(url: str) -> Iterator[BackgroundScheduler]:
    engine = create_engine(url.replace("+psycopg", "+psycopg2"))
    if url.startswith("sqlite"):
        sql(url, "PRAGMA journal_mode = WAL")
    scheduler = BackgroundScheduler(
        jobstores={"default": SQLAlchemyJobStore(engine=engine)},
        executors={"default": DebugExecutor()},
        job_defaults={"coalesce": True, "misfire_grace_time": None},
        timezone=UTC,
    )
    _hosts[:] = [_Host(engine)]
    scheduler.start(paused=True)
    try:
        yield scheduler
    finally:
        # Its thread would make one more pass over the due jobs as it shuts down.
        scheduler.remove_jobstore("default")
        scheduler.shutdown()


def serve(url: str, ready: Callable[[], object], stop: threading.Event) -> None:
    with _paused(url) as scheduler:
        ready()
        scheduler.resume()
        stop.wait()


def _drain(url: str, jobs: int) -> float:
    return drain_rate(serve, url, jobs, f"SELECT 1 FROM apscheduler_jobs WHERE next_run_time <= {time.time()} LIMIT 1")


def create_singly(url: str, jobs: int) -> float:
    with _paused(url) as scheduler:
        later = datetime.now(UTC) + timedelta(days=1)
        return jobs / seconds(
            lambda: [scheduler.add_job(_daily, "date", [n], run_date=later + timedelta(seconds=n)) for n in range(jobs)]
        )


def recurring(url: str, jobs: int) -> float:
    with _paused(url) as scheduler:
        for each in work.daily_schedules(jobs):
            scheduler.add_job(
                _daily, CronTrigger.from_crontab(each.expression, each.zone), [each.payload], next_run_time=each.last
            )
    return _drain(url, jobs)


def starts(url: str, jobs: int) -> float:
    sql(url, "CREATE TABLE instance (id integer PRIMARY KEY, state text)")
    with _paused(url) as scheduler:
        for number in range(jobs):
            scheduler.add_job(_start, "date", [work.inputs(number)])
    return _drain(url, jobs)


def events(url: str, jobs: int) -> float:
    starts(url, jobs)
    with _paused(url) as scheduler:
        for number in range(jobs):
            scheduler.add_job(_deliver, "date", [number, {"by": "road"}])
    return _drain(url, jobs)

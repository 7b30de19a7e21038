"""Ending the instances whose end the host never reported, since each would hold its slot for ever."""

import logging
import threading
from contextlib import suppress
from functools import partial

from bpmn_schedule.errors import NotFound
from bpmn_schedule.scheduler.scheduler import Scheduler
from bpmn_schedule.storage import instances
from bpmn_schedule.timing.instants import MICROSECOND
from bpmn_schedule.worker.adapter import HostAdapter

_log = logging.getLogger("bpmn_schedule")
_PAGE = 500


class Reconciler:
    def __init__(self, scheduler: Scheduler, host: HostAdapter) -> None:
        self._scheduler, self._host = scheduler, host
        self._next_time = 0
        self._thread: threading.Thread | None = None

    def reconcile_if_due(self, now: int, *, wait: bool) -> None:
        """Without `wait` it has a thread of its own, so that a host that is slow to answer delays no firing."""
        if now < self._next_time or (self._thread and self._thread.is_alive()):
            return
        self._next_time = now + self._host.ended_interval // MICROSECOND
        if wait:
            self._reconcile()
        else:
            self._thread = threading.Thread(target=self._reconcile, name="bpmn-schedule reconciler", daemon=True)
            self._thread.start()

    def _reconcile(self) -> None:
        after = ""
        try:
            while ids := self._scheduler.core.database.read(partial(instances.open_after, after=after, most=_PAGE)):
                for id in self._host.ended(ids):
                    with suppress(NotFound):
                        self._scheduler.instances.end(id)
                after = ids[-1]
        except Exception:
            _log.exception("The host could not say which instances have ended.")

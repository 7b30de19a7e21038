"""What a worker does besides firing: announcing itself, keeping figures, cleaning up and reconciling."""

from collections.abc import Callable, Sequence

from bpmn_schedule.model.firing import DONE, RUNNING, WAITING, FiringRecord
from bpmn_schedule.model.ids import new_id
from bpmn_schedule.scheduler.scheduler import Scheduler
from bpmn_schedule.storage import cleanup, listings, registry
from bpmn_schedule.storage.transaction import Transaction
from bpmn_schedule.worker.adapter import HostAdapter
from bpmn_schedule.worker.holdings import Holdings
from bpmn_schedule.worker.reconciler import Reconciler

_MINUTE = 60_000_000
_PRESENCE = 10_000_000
_SWEEP = 60 * _MINUTE
_DEPTH_CAP = 100_000


class Chores:
    """Each does a small piece at a time, between passes, so that none holds up a firing."""

    def __init__(
        self,
        scheduler: Scheduler,
        host: HostAdapter | None,
        holdings: Holdings,
        name: str,
        routes: Callable[[], list[str]],
    ) -> None:
        self._holdings, self._name, self._routes = holdings, name, routes
        self.reconciler = Reconciler(scheduler, host) if host and type(host).ended is not HostAdapter.ended else None
        self._figures = registry.Figures()
        self._present: registry.WorkerRecord | None = None
        self._depth_time = 0
        self._sweeps: list[cleanup.Sweep] = []
        self._swept_to = ""
        self._last_sweep = self._next_sweep = 0

    def count(self, settled: Sequence[FiringRecord], failed: int) -> None:
        figures = self._figures
        lateness = [
            record.started_at - record.scheduled_time
            for record in settled
            if record.started_at and record.state in (RUNNING, DONE)
        ]
        figures.done, figures.failed = figures.done + len(lateness), figures.failed + failed
        figures.lateness_total = min(figures.lateness_total + sum(lateness), 2**55)
        figures.lateness_max = max(figures.lateness_max, max(lateness, default=0))

    def announce(self, now: int) -> None:
        if self._present is None or abs(now - self._present.seen_at) >= _PRESENCE:
            self._holdings.transact(self._announce)
            self._figures = registry.Figures(waiting=self._figures.waiting)

    def _announce(self, tx: Transaction) -> None:
        id, started = (self._present.id, self._present.started_at) if self._present else (new_id(tx.now), tx.now)
        self._present = registry.WorkerRecord(id, self._name, self._routes(), started, tx.now, tx.now + 3 * _PRESENCE)
        registry.announce_worker(tx, self._present)
        self._write_figures(tx)

    def _write_figures(self, tx: Transaction) -> None:
        figures = self._figures
        figures.time = tx.now - tx.now % _MINUTE
        if figures.time != self._depth_time:
            self._depth_time, figures.waiting = figures.time, listings.count_firings(tx, WAITING, _DEPTH_CAP)
        registry.add_figures(tx, figures)

    def withdraw(self) -> None:
        def work(tx: Transaction) -> None:
            self._write_figures(tx)
            if self._present:
                registry.remove_worker(tx, self._present.id)

        if self._present:
            self._holdings.transact(work)
            self._figures, self._present = registry.Figures(), None

    def tidy(self, now: int, *, eager: bool) -> bool:
        """Do one piece of what is due, and return whether more is left. `eager` is for a worker that will not stay."""
        if not self._sweeps and now >= (self._last_sweep + _MINUTE if eager else self._next_sweep):
            self._sweeps, self._last_sweep = list(cleanup.SWEEPS), now
        if self._sweeps:
            self._sweeps, self._swept_to = self._holdings.transact(self._sweep)
        if self.reconciler:
            self.reconciler.reconcile_if_due(now, wait=eager)
        return bool(self._sweeps)

    def _sweep(self, tx: Transaction) -> tuple[list[cleanup.Sweep], str]:
        """Returns the sweeps that are left, and where the first of them goes on."""
        retention = registry.get_setting(tx, registry.RETENTION)
        self._next_sweep = tx.now + min(max(retention // 10, 1_000_000), _SWEEP)
        for index, sweep in enumerate(self._sweeps):
            if (stopped := sweep(tx, tx.now - retention, "" if index else self._swept_to)) is not None:
                return self._sweeps[index:], stopped
        return [], ""

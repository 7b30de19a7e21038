"""What one attempt at a firing leaves for the next, written before Arena is asked to act."""

from typing import Any

from bpmn_schedule.storage import receipts
from bpmn_schedule.storage.transaction import Transaction
from bpmn_schedule.worker.adapter import Step


class Note:
    """A receipt of a firing. Unlike the step's own effects it commits at once, so it outlasts a crash."""

    def __init__(self, step: Step, *subject: str) -> None:
        self._database, self._firing = step.firing.schedules.core.database, step.firing.id
        self._id = receipts.receipt_id("firing", self._firing, *subject)

    def now(self) -> int:
        return self._database.now()

    def read(self) -> Any:
        return self._database.read(lambda tx: receipts.read(tx, self._id))

    def replace(self, old: Any, new: Any) -> Any:
        """Returns what it holds afterwards, which is not `new` if a worker that was presumed dead came first."""

        def work(tx: Transaction) -> Any:
            if (held := receipts.take(tx, self._id, firing_id=self._firing)) != old:
                return held
            receipts.write(tx, self._id, new)
            return new

        return self._database.write(work)

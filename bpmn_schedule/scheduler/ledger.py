"""The schedules that one unit of work has read and changed."""

from collections.abc import Collection, Iterable
from copy import copy
from functools import partial

from bpmn_schedule.errors import ScheduleNotFound, quote
from bpmn_schedule.model.instance import InstanceRecord
from bpmn_schedule.model.schedule import COMPLETED, Schedule, ScheduleRecord
from bpmn_schedule.model.values import read_name
from bpmn_schedule.scheduler.core import Core
from bpmn_schedule.scheduler.request import Caller
from bpmn_schedule.scheduler.series import SeriesReader
from bpmn_schedule.storage import firings, instances, schedules
from bpmn_schedule.storage.schedules import Key
from bpmn_schedule.storage.transaction import Reader, Transaction


class Ledger:
    """Reads each schedule, key and instance once, and keeps changes in memory until `flush`.

    With a transaction to write in, it locks what it reads. Without one it is a rehearsal, which can answer a running
    step at once and stores nothing.
    """

    def __init__(self, core: Core, now: int, tx: Transaction | None, read: Reader | None = None) -> None:
        self.core, self.now, self.tx = core, now, tx
        if read is None:
            assert tx is not None
            read = tx.read
        self.read = read
        self.records: dict[str, ScheduleRecord | None] = {}
        self.keys: dict[Key, str | None] = {}
        # The keys that a rehearsal would have reserved.
        self.wanted: dict[Key, str] = {}
        # The schedules to which a rehearsal would have added a firing.
        self.promised: set[str] = set()
        self.instances: dict[str, InstanceRecord | None] = {}
        self._new: dict[str, ScheduleRecord] = {}
        self._changed: dict[str, ScheduleRecord] = {}
        self._log: list[tuple[str, str, str | None]] = []
        reader = SeriesReader(partial(self.read, partial(core.series.calendars, lock=tx is not None)))
        self.calendars, self.series_of = reader.calendars, reader.series_of

    def trial(self, keys: Collection[Key]) -> "Ledger":
        """A rehearsal that sees these keys as this ledger does, and whose changes are thrown away."""
        trial = Ledger(self.core, self.now, None, self.read)
        trial.keys = {key: self.keys[key] for key in keys if key in self.keys}
        trial.records = {id: copy(self.records[id]) for id in trial.keys.values() if id and id in self.records}
        trial.promised = self.promised
        return trial

    def load(self, ids: Iterable[str | None]) -> None:
        if missing := {id for id in ids if id and id not in self.records}:
            self.records.update(dict.fromkeys(missing))
            self.adopt(self.read(lambda tx: schedules.fetch(tx, missing, lock=self.tx is not None)))

    def adopt(self, records: Iterable[ScheduleRecord]) -> list[ScheduleRecord]:
        """Take in records that the caller has locked, and return this ledger's own copy of each."""
        adopted = []
        for record in records:
            own = self.records[record.id] = self.records.get(record.id) or record
            adopted.append(own)
        return adopted

    def load_keys(self, keys: Collection[Key]) -> None:
        if missing := [key for key in keys if key not in self.keys]:
            found = self.read(lambda tx: schedules.find_keys(tx, missing, lock=self.tx is not None))
            self.keys.update({key: found.get(key) for key in missing})

    def reserve(self, keys: dict[Key, str]) -> None:
        """Learn who holds each key, and take the free ones for the schedules about to get these ids."""
        if self.tx is None:
            self.wanted.update((key, id) for key, id in keys.items() if key not in self.wanted)
            self.load_keys(keys)
        elif missing := {key: id for key, id in keys.items() if not self.keys.get(key)}:
            self.keys.update(schedules.reserve_keys(self.tx, missing))
        self.load(self.keys[key] for key, id in keys.items() if self.keys[key] != id)

    def point(self, key: Key, id: str) -> None:
        if self.tx is not None and self.keys[key] != id:
            schedules.point_key(self.tx, key, id)
        self.keys[key] = id

    def instance(self, id: str) -> InstanceRecord | None:
        if id not in self.instances:
            self.instances[id] = self.read(lambda tx: instances.fetch(tx, [id], lock=self.tx is not None)).get(id)
        return self.instances[id]

    def holder(self, key: Key) -> ScheduleRecord | None:
        self.load_keys([key])
        self.load([self.keys[key]])
        return self.records.get(self.keys[key] or "")

    def find(self, reference: object, caller: Caller) -> ScheduleRecord:
        """By id, else by the calling instance's own key, else by a global key."""
        name = read_name(reference.id if isinstance(reference, Schedule) else reference, "schedule")
        self.load([name])
        record = (
            self.records[name] or (caller.instance and self.holder((name, caller.instance))) or self.holder((name, ""))
        )
        if record:
            return record
        private = [] if caller.instance else self.read(lambda tx: schedules.private_holders(tx, name))
        self.load(private[:1])
        if len(private) == 1 and (record := self.records[private[0]]):
            return record
        hint = "Several instances have that key: name the instance too." if private else "Check it against the list."
        raise ScheduleNotFound(f"No schedule has the id or key {quote(name)}. {hint}", parameter="schedule")

    def unfinished(self, records: Iterable[ScheduleRecord]) -> set[str]:
        """Those with no time left whose firings have yet to end."""
        spent = {record.id: record.last_firing for record in records if record.state == COMPLETED}
        fired = {id: last for id, last in spent.items() if last}
        stored = self.read(lambda tx: firings.unfinished_schedules(tx, fired)) if fired else set()
        return stored | (self.promised & spent.keys())

    def stored_ids(self) -> list[str]:
        return [id for id, record in self.records.items() if record and id not in self._new]

    def add(self, record: ScheduleRecord) -> None:
        self.records[record.id] = self._new[record.id] = record

    def changed(self, record: ScheduleRecord, what: str | None = None, actor: str | None = None) -> None:
        if record.id not in self._new:
            self._changed[record.id] = record
        if what:
            self._log.append((record.id, what, actor))

    def flush(self) -> None:
        if self.tx is not None and (self._new or self._changed):
            schedules.insert(self.tx, list(self._new.values()))
            schedules.save(self.tx, list(self._changed.values()))
            schedules.log_changes(self.tx, self._log)
            self._new, self._changed, self._log = {}, {}, []
            self.core.wake(self.tx)

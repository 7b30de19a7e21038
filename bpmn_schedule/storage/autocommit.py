"""Work that needs no transaction, because it writes with one statement. That spares PostgreSQL two round trips of
three, and is as durable. Where a transaction is open anyway, the same few statements are still the quickest.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from sqlalchemy import ClauseElement, Connection, Engine

from bpmn_schedule.storage.dialects import NOW, POSTGRES
from bpmn_schedule.storage.statements import is_watched
from bpmn_schedule.storage.transaction import Transaction

if TYPE_CHECKING:
    from bpmn_schedule.storage.pipeline import Pipeline
    from bpmn_schedule.storage.sending import Cursor, Link

MOST_LINKS = 4


class NeedsTransaction(BaseException):
    """The work must be done again, in a transaction. It is no Exception, so that no rule takes it for a failure."""


class Links:
    """The few connections for such work, each opened when first needed. More threads than that use transactions."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._idle: list[Link | None] = [None] * MOST_LINKS

    def take(self) -> "Link":
        try:
            link = self._idle.pop()
        except IndexError:
            raise NeedsTransaction from None
        if link is None:
            from bpmn_schedule.storage.sending import Link

            try:
                link = Link(self._engine)
            except BaseException:
                self._idle.append(None)
                raise
        return link

    def give_back(self, link: "Link") -> None:
        self._idle.append(None if link.closed else link)

    def forget(self) -> "list[Link]":
        idle, self._idle = self._idle, [None] * MOST_LINKS
        return [link for link in idle if link]

    def close(self) -> None:
        for link in self.forget():
            link.close()


class Direct(Transaction, ABC):
    """Stands in for a transaction. Any statement but those given to `read_rows` and `write_row` ends the attempt."""

    __slots__ = ()
    locks: ClassVar[bool]

    def __init__(self, schema: str | None) -> None:
        self.family, self.schema, self.joined, self.statements = POSTGRES, schema, False, 0
        self.pipeline = self.copy = None
        self._is_plain_sqlite = False
        self.after_commit: list[Callable[[], object]] = []

    @property
    def connection(self) -> Connection:
        raise NeedsTransaction

    @abstractmethod
    def read_rows(self, sql: str, values: Iterable[object]) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def write_row(self, sql: str, values: Iterable[object]) -> bool: ...


class Enclosed(Direct):
    """Runs its statements in an open transaction, in which what it reads can stay locked."""

    __slots__ = ("_channel",)
    locks = True

    def __init__(self, tx: Transaction, channel: "Pipeline | Cursor") -> None:
        super().__init__(tx.schema)
        self.now, self._channel = tx.now, channel

    def read_rows(self, sql: str, values: Iterable[object]) -> list[tuple[Any, ...]]:
        return self._channel.rows(sql, values)

    def write_row(self, sql: str, values: Iterable[object]) -> bool:
        return bool(self._channel.write(sql, values)())


def enclose(tx: Transaction) -> Enclosed | None:
    """None unless statements can go straight to psycopg."""
    channel = tx.piped() or cursor_for(tx.connection, may_begin=tx.joined)
    return Enclosed(tx, channel) if channel else None


class Autocommit(Direct):
    __slots__ = ("link",)
    locks = False

    def __init__(self, link: "Link", schema: str | None) -> None:
        super().__init__(schema)
        self.link = link

    def read_clock(self) -> int:
        ((now,),) = self.read_rows(NOW[POSTGRES].text, ())
        return int(now)

    def read_rows(self, sql: str, values: Iterable[object]) -> list[tuple[Any, ...]]:
        return self.link.rows(sql, self._run(sql, values))

    def write_row(self, sql: str, values: Iterable[object]) -> bool:
        return bool(self._run(sql, values).command_tuples)

    def _run(self, sql: str, values: Iterable[object]) -> Any:
        """A failure is left to the transaction, which reports it or tries again."""
        try:
            return self.link.run(sql, values)
        except BaseException as error:
            self.link.close()
            if isinstance(error, Exception):
                raise NeedsTransaction from error
            raise


def cursor_for(connection: Connection, *, may_begin: bool = False) -> "Pipeline | Cursor | None":
    """A way straight to psycopg, if the connection has one. With `may_begin`, nothing else may be in between."""
    if connection.dialect.driver != "psycopg" or connection.dialect.is_async or is_watched(connection):
        return None
    sending, pipeline = _with_psycopg()
    found: Pipeline | Cursor = (may_begin and pipeline.pipeline_for_caller(connection)) or sending.Cursor(connection)
    return found


@cache
def _with_psycopg() -> tuple[Any, Any]:
    """It may not be installed."""
    from bpmn_schedule.storage import pipeline, sending

    return sending, pipeline


@lru_cache(maxsize=64)
def sql_of(statement: ClauseElement, schema: str | None) -> str:
    from bpmn_schedule.storage.sending import DIALECT

    schemas = {None: schema} if schema else None
    return str(statement.compile(dialect=DIALECT, schema_translate_map=schemas, render_schema_translate=bool(schema)))

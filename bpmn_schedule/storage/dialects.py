"""Everything that differs between SQLite, PostgreSQL and MariaDB."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, Final

import orjson
from sqlalchemy import BigInteger, ColumnElement, Dialect, Insert, Select, Table, TypeDecorator, bindparam, text
from sqlalchemy.exc import DBAPIError, InternalError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.expression import FunctionElement
from sqlalchemy.types import NullType

SQLITE: Final = "sqlite"
POSTGRES: Final = "postgresql"
MARIADB: Final = "mariadb"

FAMILIES: Final = {"sqlite": SQLITE, "postgresql": POSTGRES, "mysql": MARIADB, "mariadb": MARIADB}

_POSTGRES_NOW = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
_MARIADB_NOW = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"
NOW: Final = {POSTGRES: text(f"SELECT {_POSTGRES_NOW}"), MARIADB: text(f"SELECT {_MARIADB_NOW}")}

# A worker's statements all go through indexes, but queue tables change size faster than their statistics do, so the
# planner is given no other choice. The timeout frees the locks of a worker that freezes inside a transaction.
POSTGRES_WORKER: Final = text(
    f"SELECT {_POSTGRES_NOW}, set_config('idle_in_transaction_session_timeout', :idle, true), "
    + "set_config('lock_timeout', coalesce(:lock, current_setting('lock_timeout')), true), "
    + ", ".join(
        f"set_config('{name}', 'off', true)"
        for name in ("enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit")
    )
)
MARIADB_WORKER: Final = text("SET SESSION idle_transaction_timeout = :idle, innodb_lock_wait_timeout = :lock")
MARIADB_WORKER_END: Final = text("SET SESSION idle_transaction_timeout = DEFAULT, innodb_lock_wait_timeout = DEFAULT")
POSTGRES_ISOLATION: Final = text("SHOW transaction_isolation")

_CODE_ATTRIBUTES = ("sqlstate", "pgcode", "sqlite_errorname")
_DEADLOCKS = {"40P01", "40001", 1213}
# Drivers call these operational, but the statement is at fault: it is too large, or does not fit the tables.
_REFUSALS = {"54000", "SQLITE_ERROR", 1054, 1153, 1292, 1644}
# The old primary's answer during a failover.
_READ_ONLY = {"25006", 1290, 1792, 1836}
# The server ended a transaction that was idle for too long. The connection may not yet look closed.
_IDLE_TOO_LONG = "25P03"
_LOCK_TIMEOUTS = {"55P03", 1205}
_OUT_OF_SPACE = {"53100", "SQLITE_FULL", 1021, 1114}
# An odd number of backslashes, and then no quote.
_OTHER_ESCAPE = re.compile(rb'\\(?<!\\\\)(?:\\\\)*+[^"\\]')


def postgres_reads(json: bytes) -> bool:
    """Whether it escapes only backslashes and quotes, which PostgreSQL's arrays and CSV spell in the same way."""
    return _OTHER_ESCAPE.search(json) is None


def array_literal(values: Sequence[Any]) -> str:
    """A PostgreSQL array as text. JSON is nearly that already, and far quicker to write than the driver's arrays."""
    with suppress(TypeError):
        # Bytes are spelled differently.
        if postgres_reads(encoded := orjson.dumps(values)):
            return f"{{{encoded[1:-1].decode()}}}"
    return f"{{{','.join(map(_array_item, values))}}}"


def binds_by_type(dialect: Dialect) -> bool:
    """asyncpg wants a list where the server expects an array, so there the text must be sent as text and then cast."""
    return dialect.driver == "asyncpg"


def _array_item(value: object) -> str:
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if isinstance(value, bytes):
        return f'"\\\\x{value.hex()}"'
    return "NULL" if value is None else str(value)


class _Texts(TypeDecorator[Collection[str]]):
    impl = NullType
    cache_ok = True

    def process_bind_param(self, value: Collection[str] | None, dialect: Dialect) -> object:
        values = list(value or ())
        if dialect.name == POSTGRES:
            return array_literal(values)
        if dialect.name == SQLITE:
            return orjson.dumps(values).decode()
        # MariaDB has no empty list, and NOT IN (NULL) is never true. No name holds a line break.
        return tuple(values or ["\n"])


class Among(FunctionElement[bool]):
    """`column IN (...)` with the whole list in one parameter, so that one compiled statement serves every batch.

    It has no Boolean type, to which SQLAlchemy would add `= 1`, and so hide the column from its index.
    """

    inherit_cache = True

    def __init__(self, column: ColumnElement[Any], parameter: str) -> None:
        super().__init__(column, bindparam(parameter, type_=_Texts()))


@compiles(Among)
def _compile_among(element: Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == POSTGRES:
        values = f"CAST({values} AS text)" if binds_by_type(compiler.dialect) else values
        return f"{column} = ANY(CAST({values} AS text[]))"
    if compiler.dialect.name == SQLITE:
        return f"{column} IN (SELECT value FROM json_each({values}))"
    return f"{column} IN {values}"


class ByteLength(FunctionElement[int]):
    type = BigInteger()
    inherit_cache = True


@compiles(ByteLength)
def _compile_byte_length(element: ByteLength, compiler: SQLCompiler, **options: Any) -> str:
    value = compiler.process(element.clauses, **options)
    return f"length(CAST({value} AS BLOB))" if compiler.dialect.name == SQLITE else f"octet_length({value})"


class DeeplyRecursive(Select[*tuple[Any, ...]]):
    """A recursive query that may need over 1,000 rounds, after which MariaDB would stop and give what it had so far."""

    inherit_cache = True


@compiles(DeeplyRecursive, "mysql", "mariadb")
def _compile_deeply_recursive(element: DeeplyRecursive, compiler: Any, **options: Any) -> str:
    return f"SET STATEMENT max_recursive_iterations = 4294967295 FOR {compiler.visit_select(element, **options)}"


def insert_if_absent(family: str, table: Table) -> Insert:
    """An insert that leaves an existing row alone: on PostgreSQL a failed statement would spoil the transaction."""
    if family == POSTGRES:
        from sqlalchemy.dialects.postgresql import insert

        return insert(table).on_conflict_do_nothing()
    if family == SQLITE:
        return table.insert().prefix_with("OR IGNORE")
    from sqlalchemy.dialects import mysql

    # INSERT IGNORE would take a shared lock on the existing row, and two of those deadlock when both go on to write.
    first = next(iter(table.primary_key))
    return mysql.insert(table).on_duplicate_key_update({first.name: first})


def _code(error: DBAPIError) -> object:
    """PostgreSQL's SQLSTATE, SQLite's name for the error, or MariaDB's number."""
    first = error.orig.args[0] if error.orig and error.orig.args else None
    if isinstance(first, int):
        return first
    return next(filter(None, (getattr(error.orig, name, None) for name in _CODE_ATTRIBUTES)), None)


def is_deadlock(error: BaseException) -> bool:
    return isinstance(error, DBAPIError) and _code(error) in _DEADLOCKS


def is_read_only(error: BaseException) -> bool:
    return isinstance(error, DBAPIError) and _code(error) in _READ_ONLY


def is_lock_timeout(error: BaseException) -> bool:
    return isinstance(error, DBAPIError) and _code(error) in _LOCK_TIMEOUTS


def is_out_of_space(error: BaseException) -> bool:
    return isinstance(error, DBAPIError) and _code(error) in _OUT_OF_SPACE


def is_outage(error: BaseException) -> bool:
    """Whether the database, rather than the work, is at fault, so that the same thing may succeed later."""
    if not isinstance(error, DBAPIError):
        return isinstance(error, PoolTimeout)
    if (code := _code(error)) in _REFUSALS:
        return False
    # When a server's session ends behind PgBouncer, psycopg may only complain that COMMIT had two results.
    if isinstance(error, InternalError) and code is None:
        return True
    return isinstance(error, OperationalError) or error.connection_invalidated or code in {*_READ_ONLY, _IDLE_TOO_LONG}

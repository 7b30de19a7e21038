"""Sending a large statement to PostgreSQL without waiting for it, so that Python prepares the next one meanwhile.

This is libpq's plain asynchronous query. psycopg's pipeline mode would do much the same, but a server does not count an
open pipeline as idle, so a worker that froze inside one would keep its locks for ever.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import generators, pq
from sqlalchemy import Connection
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.exc import DBAPIError

# libpq numbers its parameters.
DIALECT = PGDialect_psycopg(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]


def can_send(connection: Connection) -> bool:
    """psycopg begins a transaction with its own first statement. One sent before that would commit by itself."""
    driver: Any = connection.connection.driver_connection
    return bool(driver.pgconn.transaction_status == pq.TransactionStatus.INTRANS and driver.info.encoding == "utf-8")


class Sent:
    """Nothing else may use the connection until `wait` has returned."""

    def __init__(self, connection: Connection, sql: str, values: Iterable[object]) -> None:
        self._connection, self._sql = connection, sql
        driver: Any = connection.connection.driver_connection
        self._driver = driver
        with self._as_sqlalchemy_would():
            self._driver.pgconn.send_query_params(sql.encode(), as_text(values))
            self._driver.wait(generators.send(self._driver.pgconn))

    def wait(self) -> None:
        with self._as_sqlalchemy_would():
            for result in self._driver.wait(generators.fetch_many(self._driver.pgconn)):
                if result.status != pq.ExecStatus.COMMAND_OK:
                    raise psycopg.errors.error_from_result(result)

    @contextmanager
    def _as_sqlalchemy_would(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if lost := self._driver.closed:
                self._connection.invalidate(error)
            raise DBAPIError.instance(self._sql, None, error, psycopg.Error, connection_invalidated=lost) from error
        except BaseException:
            # An interrupt leaves the connection in the middle of an exchange.
            self._connection.invalidate()
            raise


def as_text(values: Iterable[object]) -> list[bytes | None]:
    """Parameters as libpq takes them."""
    return [
        None if value is None else (f"\\x{value.hex()}" if type(value) is bytes else str(value)).encode()
        for value in values
    ]

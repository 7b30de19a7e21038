"""Inserting one row into PostgreSQL in one round trip.

BEGIN and COMMIT, the pool and the driver's adapters together take twice as long as the insert, which is as durable
without them.
"""

import threading
from contextlib import suppress
from operator import itemgetter
from typing import Any

import psycopg
from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import Engine, Table
from sqlalchemy.exc import SQLAlchemyError

from bpmn_schedule.storage.bulk import compile_write
from bpmn_schedule.storage.dialects import POSTGRES
from bpmn_schedule.storage.sending import DIALECT, as_text

_OK = psycopg.pq.ExecStatus.COMMAND_OK


class LoneWriter:
    """Keeps one connection of its own for the rows of one table."""

    def __init__(self, engine: Engine, schema: str | None, table: Table, fields: tuple[str, ...]) -> None:
        self._engine, self._guard = engine, threading.Lock()
        self._sql, order, _ = compile_write(DIALECT, POSTGRES, schema, "insert", table, fields, ())
        self._in_order = itemgetter(*map(fields.index, order))
        self._driver: Any = None

    def insert(self, record: Struct) -> bool:
        """False if another thread is here, or on any failure, after which the row may or may not be stored."""
        if not self._guard.acquire(blocking=False):
            return False
        stored, values = False, astuple(record)
        try:
            with suppress(psycopg.Error, SQLAlchemyError):
                link = (self._driver or self._connect()).pgconn
                stored = link.exec_prepared(b"lone", as_text(self._in_order(values))).status == _OK
        finally:
            if not stored:
                self._disconnect()
            self._guard.release()
        return stored

    def _connect(self) -> Any:
        # The pool's wrapper is kept because it closes the connection when it is collected.
        self._pooled = self._engine.raw_connection()
        self._driver = self._pooled.driver_connection
        self._pooled.detach()
        if self._driver.info.encoding != "utf-8":
            self._driver.pgconn.exec_(b"SET client_encoding = 'UTF8'")
        self._driver.pgconn.prepare(b"lone", self._sql.encode())
        return self._driver

    def _disconnect(self) -> None:
        driver, self._driver = self._driver, None
        if driver:
            driver.close()

    def close(self) -> None:
        with self._guard:
            self._disconnect()

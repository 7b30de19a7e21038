"""Writing many rows with one statement.

Rows arrive as columns. A column with one value throughout is sent once. PostgreSQL gets the others as arrays to
unnest, since `executemany` halves its rate; SQLite and MariaDB get plain rows.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

from sqlalchemy import ARRAY, Dialect, Executable, String, Table, Text, bindparam, cast, func, select
from sqlalchemy.sql.elements import ColumnElement
from sqlalchemy.types import NullType

from bpmn_schedule.storage.dialects import POSTGRES, Among, array_literal, insert_if_absent
from bpmn_schedule.storage.transaction import Transaction

Columns = Mapping[str, Sequence[Any]]

_CHUNK = 5000


def columns_of(records: Sequence[object], names: Sequence[str]) -> Columns:
    return dict(zip(names, zip(*map(attrgetter(*names), records), strict=True), strict=False))


def insert_records(tx: Transaction, table: Table, records: Sequence[object], names: Sequence[str]) -> None:
    for start in range(0, len(records), _CHUNK):
        insert_rows(tx, table, columns_of(records[start : start + _CHUNK], names))


def update_records(tx: Transaction, table: Table, records: Sequence[object], names: Sequence[str]) -> None:
    """Write the named fields of each record to the row with its id."""
    for start in range(0, len(records), _CHUNK):
        columns = columns_of(records[start : start + _CHUNK], ("id", *names))
        same, varying = _split(columns)
        if varying == ["id"]:
            tx.execute(_update_alike(table, tuple(same)), {"ids": columns["id"], **_parameters(same)})
        else:
            _run(tx, "update", table, columns, same, varying)


def insert_rows(tx: Transaction, table: Table, columns: Columns, *, if_absent: bool = False) -> int:
    """Returns the driver's count of rows."""
    if not columns:
        return 0
    same, varying = _split(columns)
    defaults = _defaults(table)
    same = {name: value for name, value in same.items() if name not in defaults or value != defaults[name]}
    return _run(tx, "insert_if_absent" if if_absent else "insert", table, columns, same, varying)


def _split(columns: Columns) -> tuple[dict[str, Any], list[str]]:
    same, varying = {}, []
    for name, values in columns.items():
        first = values[0]
        if first == values[-1] and values.count(first) == len(values):
            same[name] = first
        else:
            varying.append(name)
    return same, varying


def _parameters(values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"p_{name}": value for name, value in values.items()}


def _run(tx: Transaction, verb: str, table: Table, columns: Columns, same: dict[str, Any], varying: list[str]) -> int:
    arrays = tuple(varying) if tx.family == POSTGRES else ()
    scalars = tuple(same) if arrays else (*same, *varying)
    sql, order = _compile(tx.connection.dialect, tx.family, tx.schema, verb, table, scalars, arrays)
    sent: Any
    if tx.family == POSTGRES:
        sent = _parameters(same | {name: array_literal(columns[name]) for name in arrays})
    else:
        sent = list(zip(*(columns[name] for name in order or scalars), strict=True))
        if not order:
            names = [f"p_{name}" for name in scalars]
            sent = [dict(zip(names, row, strict=True)) for row in sent]
    return tx.connection.exec_driver_sql(sql, sent, {"preserve_rowcount": True}).rowcount


@lru_cache
def _defaults(table: Table) -> dict[str, object]:
    return {c.name: None if c.nullable else 0 for c in table.c if c.nullable or c.server_default is not None}


@lru_cache(maxsize=256)
def _update_alike(table: Table, names: tuple[str, ...]) -> Executable:
    return table.update().where(Among(table.c.id, "ids")).values({name: bindparam(f"p_{name}") for name in names})


@lru_cache(maxsize=1024)
def _compile(
    dialect: Dialect,
    family: str,
    schema: str | None,
    verb: str,
    table: Table,
    scalars: tuple[str, ...],
    arrays: tuple[str, ...],
) -> tuple[str, list[str]]:
    values: dict[str, ColumnElement[Any]] = {name: bindparam(f"p_{name}", type_=table.c[name].type) for name in scalars}
    if arrays:
        kinds = [Text() if isinstance(table.c[name].type, String) else table.c[name].type for name in arrays]
        sent = [
            cast(func.text(bindparam(f"p_{n}", type_=NullType())), ARRAY(k)) for n, k in zip(arrays, kinds, strict=True)
        ]
        source = func.unnest(*sent).table_valued(*arrays).render_derived("source")
        values.update({name: source.c[name] for name in arrays})

    statement: Any
    if verb == "update":
        statement = table.update().where(table.c.id == values.pop("id")).values(values)
    else:
        insert = table.insert() if verb == "insert" else insert_if_absent(family, table)
        statement = (
            insert.from_select(list(values), select(*values.values())) if arrays else insert.inline().values(values)
        )
    compiled = statement.compile(
        dialect=dialect, schema_translate_map={None: schema} if schema else None, render_schema_translate=bool(schema)
    )
    return str(compiled), [name.removeprefix("p_") for name in compiled.positiontup or ()]

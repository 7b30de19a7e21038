"""The index of the schedules that have a time to come, by lane and time.

MariaDB has no partial indexes, so a generated column holds the lane of those rows alone. SQLite has the same column.
PostgreSQL would parse its expression anew for every statement that writes a schedule, which is a tenth of its work on
a create. There the column stands for `lane`, so a query that names it must also require `due` to be set.
"""

from typing import Any

from sqlalchemy import DDL, Column, Computed, Index, Table, event
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler


class _DueLane(Column[str]):
    inherit_cache = True


@compiles(_DueLane, "postgresql")
def _compile_due_lane(column: _DueLane, compiler: SQLCompiler, **options: Any) -> str:
    return compiler.process(column.table.c.lane, **options)


def add_due_lane(schedule: Table) -> None:
    lane, due = schedule.c.lane, schedule.c.due
    due_lane = _DueLane("due_lane", lane.type, Computed("CASE WHEN due IS NOT NULL THEN lane END", persisted=True))
    schedule.append_column(due_lane)
    generated = Index(f"{schedule.name}_due_lane_due", due_lane, due, sqlite_where=due_lane.is_not(None))
    generated.ddl_if(callable_=lambda *_, dialect, **__: dialect.name != "postgresql")
    Index(f"{schedule.name}_lane_due", lane, due, postgresql_where=due.is_not(None)).ddl_if(dialect="postgresql")
    drop: Any = DDL("ALTER TABLE %(fullname)s DROP due_lane")  # type: ignore[no-untyped-call]
    event.listen(schedule, "after_create", drop.execute_if(dialect="postgresql"))

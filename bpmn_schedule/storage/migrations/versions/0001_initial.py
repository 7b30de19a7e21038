"""The initial tables."""

from typing import Any

import sqlalchemy as sa
from alembic.operations import Operations

from bpmn_schedule.storage.types import blob, exact, long_text

revision = "0001"
down_revision = None


def upgrade(op: Operations, schema: str | None) -> None:
    def create(
        name: str, *columns: sa.Column[Any], indexes: tuple[tuple[str, ...], ...] = (), **options: Any
    ) -> sa.Table:
        # MariaDB commits each statement, so a set-up that was cut short must be able to run again.
        table = op.create_table(f"bpmn_schedule_{name}", *columns, schema=schema, if_not_exists=True, **options)
        for index in indexes:
            where = sa.text(f"{index[0]} IS NOT NULL") if table.c[index[0]].nullable else None
            op.create_index(
                f"{table.name}_{'_'.join(index[:2])}",
                table.name,
                index,
                schema=schema,
                if_not_exists=True,
                postgresql_where=where,
                sqlite_where=where,
            )
        return table

    create(
        "schedule",
        sa.Column("id", exact(32), primary_key=True),
        sa.Column("kind", exact(20), nullable=False),
        sa.Column("target", exact(200), nullable=False),
        sa.Column("recipient", exact(200)),
        sa.Column("data", long_text()),
        sa.Column("route", exact(430), nullable=False),
        sa.Column("timing", long_text(), nullable=False),
        sa.Column("shape", exact(20), nullable=False),
        sa.Column("calendar", exact(200)),
        sa.Column("policy", exact(200), nullable=False),
        sa.Column("time", sa.BigInteger),
        sa.Column("nominal", sa.BigInteger, nullable=False, server_default=sa.text("0")),
        sa.Column("mark", sa.BigInteger, nullable=False, server_default=sa.text("0")),
        sa.Column("anchor", sa.BigInteger, nullable=False, server_default=sa.text("0")),
        sa.Column("remaining", sa.BigInteger),
        sa.Column("due", sa.BigInteger),
        sa.Column("fired", sa.BigInteger, nullable=False, server_default=sa.text("0")),
        sa.Column("chosen_time", sa.BigInteger),
        sa.Column("last_firing", exact(32)),
        sa.Column("last_skip", exact(32)),
        sa.Column("memory", long_text()),
        sa.Column("state", exact(20), nullable=False),
        sa.Column("ended_at", sa.BigInteger),
        sa.Column("lane", exact(430), nullable=False),
        sa.Column("key", exact(200)),
        sa.Column("name", exact(200)),
        sa.Column("linked_resource", exact(200)),
        sa.Column("process", exact(200)),
        sa.Column("owner", exact(200)),
        sa.Column("creator", exact(200)),
        sa.Column("element", exact(200)),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("paused_at", sa.BigInteger),
        sa.Column("error", long_text()),
        sa.Column("uncounted", sa.BigInteger, nullable=False, server_default=sa.text("0")),
        sa.Column("due_lane", exact(430), sa.Computed("CASE WHEN due IS NOT NULL THEN lane END", persisted=True)),
        indexes=(
            ("calendar", "id"),
            ("creator", "id"),
            ("due_lane", "due"),
            ("linked_resource", "id"),
            ("name", "id"),
            ("owner", "state"),
            ("process", "id"),
            ("state", "id"),
        ),
    )
    create(
        "key",
        sa.Column("name", exact(200), primary_key=True),
        sa.Column("scope", exact(200), primary_key=True),
        sa.Column("schedule_id", exact(32), nullable=False),
        sa.Column("declared", exact(64)),
        indexes=(("schedule_id",),),
    )
    create(
        "change",
        sa.Column("id", exact(32), primary_key=True),
        sa.Column("schedule_id", exact(32), nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("what", long_text(), nullable=False),
        sa.Column("actor", exact(250)),
        indexes=(("schedule_id", "id"),),
    )
    create(
        "firing",
        sa.Column("id", exact(32), primary_key=True),
        sa.Column("schedule_id", exact(32)),
        sa.Column("kind", exact(20), nullable=False),
        sa.Column("target", exact(200), nullable=False),
        sa.Column("scheduled_time", sa.BigInteger, nullable=False),
        sa.Column("lane", exact(430), nullable=False),
        sa.Column("state", exact(20), nullable=False),
        sa.Column("number", sa.BigInteger),
        sa.Column("nominal", sa.BigInteger),
        sa.Column("missed", sa.BigInteger, nullable=False, server_default=sa.text("0")),
        sa.Column("is_last", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("recipient", exact(200)),
        sa.Column("instance_id", exact(200)),
        sa.Column("parent_id", exact(32)),
        sa.Column("data", long_text()),
        sa.Column("paused", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("parked", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("blocker", exact(32)),
        sa.Column("overlapping", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("retry_at", sa.BigInteger),
        sa.Column("failures", sa.BigInteger, nullable=False, server_default=sa.text("0")),
        sa.Column("interruptions", sa.BigInteger, nullable=False, server_default=sa.text("0")),
        sa.Column("error", long_text()),
        sa.Column("skip_reason", exact(20)),
        sa.Column("lease", exact(32)),
        sa.Column("worker", exact(200)),
        sa.Column("started_at", sa.BigInteger),
        sa.Column("ended_at", sa.BigInteger),
        sa.Column("heard", sa.BigInteger),
        sa.Column("version", sa.Integer),
        sa.Column(
            "shelf", exact(20), sa.Computed("CASE WHEN state NOT IN ('running', 'done') THEN state END", persisted=True)
        ),
        sa.Column(
            "ready_lane",
            exact(430),
            sa.Computed(
                "CASE WHEN state = 'waiting' AND NOT paused AND NOT parked AND blocker IS NULL AND retry_at"
                " IS NULL THEN lane END",
                persisted=True,
            ),
        ),
        indexes=(
            ("blocker",),
            ("instance_id", "shelf"),
            ("parent_id", "id"),
            ("ready_lane", "scheduled_time", "id"),
            ("retry_at",),
            ("schedule_id", "id"),
            ("shelf", "id"),
            ("shelf", "schedule_id", "scheduled_time"),
        ),
        postgresql_with={"fillfactor": 50},
    )
    create(
        "lease",
        sa.Column("id", exact(32), primary_key=True),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.Column("firings", long_text(), nullable=False),
    )
    create(
        "instance",
        sa.Column("id", exact(200), primary_key=True),
        sa.Column("process", exact(200), nullable=False),
        sa.Column("state", exact(20), nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("schedule_id", exact(32)),
        sa.Column("firing_id", exact(32)),
        sa.Column("busy_with", exact(32)),
        sa.Column("catches", long_text()),
        sa.Column("error", long_text()),
        sa.Column("ended_at", sa.BigInteger),
        sa.Column("version", sa.Integer),
        sa.Column("program", long_text()),
        sa.Column("snapshot", blob()),
        sa.Column("slot", exact(200), sa.Computed("CASE WHEN ended_at IS NULL THEN process END", persisted=True)),
        indexes=(("ended_at",), ("firing_id",), ("process", "id"), ("slot", "id"), ("state", "id")),
        postgresql_with={"fillfactor": 70},
    )
    create(
        "wait",
        sa.Column("event", exact(200), primary_key=True),
        sa.Column("instance_id", exact(200), primary_key=True),
        sa.Column("correlation", long_text()),
        indexes=(("instance_id",),),
    )
    create(
        "listener",
        sa.Column("event", exact(200), primary_key=True),
        sa.Column("kind", exact(20), primary_key=True),
        sa.Column("name", exact(200), primary_key=True),
        sa.Column("element", exact(200), primary_key=True),
    )
    limit_table = create(
        "limit",
        sa.Column("process", exact(200), primary_key=True),
        sa.Column("maximum", sa.BigInteger),
    )
    create(
        "calendar",
        sa.Column("id", exact(200), primary_key=True),
        sa.Column("name", exact(200), nullable=False),
        sa.Column("definition", long_text(), nullable=False),
    )
    setting_table = create(
        "setting",
        sa.Column("name", exact(20), primary_key=True),
        sa.Column("value", sa.BigInteger, nullable=False),
    )
    create(
        "worker",
        sa.Column("id", exact(32), primary_key=True),
        sa.Column("name", exact(200), nullable=False),
        sa.Column("routes", long_text(), nullable=False),
        sa.Column("started_at", sa.BigInteger, nullable=False),
        sa.Column("seen_at", sa.BigInteger, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
    )
    create(
        "minute",
        sa.Column("time", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("done", sa.BigInteger, nullable=False, server_default=sa.text("0")),
        sa.Column("failed", sa.BigInteger, nullable=False, server_default=sa.text("0")),
        sa.Column("lateness_total", sa.BigInteger, nullable=False, server_default=sa.text("0")),
        sa.Column("lateness_max", sa.BigInteger, nullable=False, server_default=sa.text("0")),
        sa.Column("waiting", sa.BigInteger, nullable=False, server_default=sa.text("0")),
    )
    create(
        "diagram",
        sa.Column("id", exact(64), primary_key=True),
        sa.Column("name", long_text(), nullable=False),
        sa.Column("source", blob(), nullable=False),
    )
    create(
        "deployment",
        sa.Column("process", exact(200), primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("diagram_id", exact(64), nullable=False),
        sa.Column("deployed_at", sa.BigInteger, nullable=False),
        sa.Column("is_current", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    create(
        "receipt",
        sa.Column("id", exact(64), primary_key=True),
        sa.Column("instance_id", exact(200)),
        sa.Column("firing_id", exact(32)),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("content", long_text(), nullable=False),
        indexes=(("created_at",),),
    )
    op.bulk_insert(limit_table, [{"process": "", "maximum": None}])
    op.bulk_insert(
        setting_table, [{"name": "calendars", "value": 0}, {"name": "retention", "value": 30 * 86_400_000_000}]
    )

"""From the tables of release 0.1 to those of 0.2. Each step is safe to run again after a kill half-way."""

from collections.abc import Callable

import sqlalchemy as sa
from alembic.operations import Operations

from bpmn_schedule.storage.migration_steps import Steps
from bpmn_schedule.storage.migration_timers import return_timers_to_their_grid
from bpmn_schedule.storage.types import exact, long_text

revision = "0002"
down_revision = "0001"

_STEPS: list[Callable[[Steps], None]] = []
step = _STEPS.append


@step
def _crashes_and_tracebacks(steps: Steps) -> None:
    steps.add_column("firing", sa.Column("crashes", sa.BigInteger, nullable=False, server_default=sa.text("0")))
    steps.add_column("firing", sa.Column("traceback", long_text()))
    steps.add_column("lease", sa.Column("alone", sa.Boolean, nullable=False, server_default=sa.false()))


@step
def _business_keys(steps: Steps) -> None:
    steps.add_column("instance", sa.Column("key", exact(200)))
    steps.add_index("instance", "key", "id")


@step
def _declared_limits(steps: Steps) -> None:
    steps.add_column("limit", sa.Column("declared", sa.BigInteger))


@step
def _gates(steps: Steps) -> None:
    def key(name: str = "id", length: int = 32) -> sa.Column[str]:
        return sa.Column(name, exact(length), primary_key=True)

    def route_and_value() -> list[sa.Column[str]]:
        return [sa.Column("route", exact(210), nullable=False), sa.Column("value", exact(200), nullable=False)]

    def number(name: str, *, nullable: bool = True) -> sa.Column[int]:
        return sa.Column(name, sa.BigInteger, nullable=nullable)

    steps.add_column("limit", sa.Column("declared_per", exact(200)))
    steps.add_column("limit", sa.Column("gated", sa.Boolean, nullable=False, server_default=sa.false()))
    steps.add_column("firing", number("expires_at"))
    steps.add_column("instance", sa.Column("limit_value", exact(200)))
    steps.add_index("instance", "limit_value", "slot")
    steps.add_table("gate", key("route", 210), sa.Column("per", exact(200)), number("used_at"))
    rule = key("route", 210), key("scope", 200), key("kind", 20)
    steps.add_table("rule", *rule, number("maximum", nullable=False), number("period"))
    steps.add_table("slot", key(), *route_and_value(), number("time"))
    steps.add_index("slot", "route")
    steps.add_table("admission", key(), *route_and_value(), number("time", nullable=False))
    steps.add_index("admission", "route", "time")
    steps.add_index("admission", "route", "value", "time")
    lanes = sa.Column("lane", exact(430), nullable=False), sa.Column("ready_lane", exact(430))
    steps.add_table(
        "line", key(), *route_and_value(), *lanes, number("time"), sa.Column("head", exact(32)), number("wake_at")
    )
    steps.add_index("line", "route", "value")
    steps.add_index("line", "ready_lane", "time", "head")
    steps.add_index("line", "wake_at")
    steps.add_table("held", key(), sa.Column("line", exact(32), nullable=False), number("time", nullable=False))
    steps.add_index("held", "line", "time", "id")
    steps.add_table("expiry", key(), number("time", nullable=False))
    steps.add_index("expiry", "time")


@step
def _problems(steps: Steps) -> None:
    steps.add_column("firing", sa.Column("merged_at", sa.BigInteger))
    steps.add_index("firing", "merged_at")
    steps.add_table(
        "mark",
        sa.Column("kind", exact(20), primary_key=True),
        sa.Column("subject", exact(200), primary_key=True),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("content", long_text(), nullable=False),
    )
    mark, schedule = (
        steps.table("mark", "kind", "subject", "time", "content"),
        steps.table("schedule", "id", "error", "created_at"),
    )
    broken = sa.select(sa.literal("broken"), schedule.c.id, schedule.c.created_at, sa.literal(""))
    steps.op.execute(mark.delete())
    steps.op.execute(mark.insert().from_select(list(mark.c), broken.where(schedule.c.error.is_not(None))))


step(return_timers_to_their_grid)


@step
def _workers_versions(steps: Steps) -> None:
    steps.add_column("worker", sa.Column("versions", long_text()))


@step
def _keys_on_their_schedules(steps: Steps) -> None:
    """Only the rows of private keys, and those that have passed their key on, are written."""
    if not steps.has_table("key"):
        return
    steps.add_column("schedule", sa.Column("key_scope", exact(200), server_default=""))
    schedule = steps.table("schedule", "id", "key", "key_scope", "owner")
    key = steps.table("key", "name", "schedule_id", "declared")
    keyed = schedule.update().where(schedule.c.key.is_not(None))
    steps.op.execute(keyed.where(~sa.exists().where(key.c.schedule_id == schedule.c.id)).values(key_scope=None))
    steps.op.execute(
        keyed.where(schedule.c.owner.is_not(None), schedule.c.key_scope == "").values(key_scope=schedule.c.owner)
    )
    steps.add_index("schedule", "key", "key_scope", unique=True)
    steps.add_table(
        "declaration",
        sa.Column("name", exact(200), primary_key=True),
        sa.Column("fingerprint", exact(64), nullable=False),
    )
    declaration = steps.table("declaration", "name", "fingerprint")
    declared = sa.select(key.c.name, key.c.declared).where(key.c.declared.is_not(None))
    steps.op.execute(declaration.delete())
    steps.op.execute(declaration.insert().from_select(["name", "fingerprint"], declared))
    steps.drop_table("key")


@step
def _creators_and_old_values(steps: Steps) -> None:
    steps.add_column("schedule", sa.Column("created_by", exact(200)))
    steps.add_column("change", sa.Column("replaced", long_text()))


@step
def _traces(steps: Steps) -> None:
    steps.add_column("schedule", sa.Column("trace", exact(55)))


@step
def _room_to_fire(steps: Steps) -> None:
    """Every schedule is written again when it fires. On its own page, PostgreSQL logs only the part that changed."""
    steps.set_fillfactor("schedule", 48)


@step
def _mailboxes_by_name(steps: Steps) -> None:
    steps.drop_index("firing", "instance_id", "shelf")
    steps.add_index("firing", "instance_id", "shelf", "kind", "parent_id", "target", "scheduled_time", "id")


@step
def _failures_and_skips_by_lane(steps: Steps) -> None:
    steps.op.create_index(
        "bpmn_schedule_firing_shelf_lane",
        "bpmn_schedule_firing",
        ["shelf", "lane", "id"],
        schema=steps.schema,
        if_not_exists=True,
        postgresql_where=sa.text("shelf IN ('failed', 'skipped')"),
        sqlite_where=sa.text("shelf IS 'failed' OR shelf IS 'skipped'"),
    )


@step
def _indexes_for_reports(steps: Steps) -> None:
    family = steps.connection.dialect.name
    late = {
        "postgresql": "id > lpad(to_hex(greatest(scheduled_time, 0) / 1000 + 600000), 11, '0')",
        "sqlite": "id > printf('%011x', max(scheduled_time, 0) / 1000 + 600000)",
    }
    if family not in late:
        return
    for name, columns, where in (
        ("not_tasks", ["shelf", "lane", "scheduled_time", "id"], "nullif(kind, 'task') IS NOT NULL"),
        ("stored_late", ["scheduled_time", "id"], late[family]),
        ("runs_of_skips", ["scheduled_time", "id"], "skip_reason IS NOT NULL AND missed > 0"),
    ):
        steps.op.create_index(
            f"bpmn_schedule_firing_{name}",
            "bpmn_schedule_firing",
            columns,
            schema=steps.schema,
            if_not_exists=True,
            postgresql_where=sa.text(where),
            sqlite_where=sa.text(where),
        )


@step
def _due_without_a_generated_column(steps: Steps) -> None:
    if steps.connection.dialect.name == "postgresql":
        steps.op.drop_column("bpmn_schedule_schedule", "due_lane", schema=steps.schema, if_exists=True)
        steps.op.create_index(
            "bpmn_schedule_schedule_lane_due",
            "bpmn_schedule_schedule",
            ["lane", "due"],
            schema=steps.schema,
            if_not_exists=True,
            postgresql_where=sa.text("due IS NOT NULL"),
        )


def upgrade(op: Operations, schema: str | None) -> None:
    for each in _STEPS:
        each(Steps(op, schema))

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from bpmn_schedule.errors import InvalidSchedule, NeverFires
from bpmn_schedule.timing import Cron

FOLDER = Path(__file__).parents[1] / "vectors"
VECTORS = [
    json.loads(line) for name in ("cron", "cron-dst") for line in (FOLDER / f"{name}.jsonl").read_text().splitlines()
]
VALID = [vector for vector in VECTORS if not vector.get("invalid")]


def firings(vector, expression, dialect):
    timing = Cron(expression, dialect=dialect, timezone=vector["timezone"])
    assert timing.describe()
    try:
        return [time.astimezone(UTC) for time in timing.preview(8, now=vector["after"])]
    except NeverFires:
        return []


def expected(vector):
    return [datetime.fromisoformat(time) for time in vector["next"]]


@pytest.mark.parametrize("dialect", ["unix", "quartz", "spring"])
def test_valid_vectors(dialect):
    vectors = [vector for vector in VALID if vector["dialect"] == dialect]
    assert len(vectors) > 100
    assert [v for v in vectors if firings(v, v["expression"], dialect) != expected(v)] == []


def test_jamio_is_quartz_without_seconds():
    vectors = [v for v in VALID if v["dialect"] == "quartz" and v["expression"].startswith("0 ")]
    # An open-ended step in the year field runs a century further in Jamio.
    vectors = [v for v in vectors if "/" not in "".join(v["expression"].split()[6:]) or len(v["next"]) == 8]
    assert len(vectors) > 50
    assert [v for v in vectors if firings(v, v["expression"][2:], "jamio") != expected(v)] == []


@pytest.mark.parametrize(
    "vector", [v for v in VECTORS if v.get("invalid")], ids=lambda v: f"{v['dialect']} {v['expression']}"
)
def test_invalid_vectors(vector):
    with pytest.raises(InvalidSchedule):
        Cron(vector["expression"], dialect=vector["dialect"])

"""What finding the next time costs, beside croniter and dateutil. Run it with `python benchmarks/next_time.py`."""

import random
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from croniter import croniter
from dateutil.rrule import rrulestr

from bpmn_schedule.errors import NeverFires
from bpmn_schedule.timing import Cron, Position, Recurrence, Simple, micros, moment

NOW = datetime(2027, 3, 1, tzinfo=UTC)
SAMPLES = 2000
EXPRESSIONS = ["*/5 * * * *", "0 9 * * MON-FRI", "30 2 1 * *", "15,45 8-18 * * *"]
NEVER = [
    Cron("0 9 30 2 *"),
    Recurrence("FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30"),
    Recurrence("FREQ=DAILY;INTERVAL=7;BYDAY=TU"),
    Recurrence("FREQ=MINUTELY;INTERVAL=2;BYMINUTE=1"),
    Recurrence("FREQ=MONTHLY;BYDAY=MO;BYSETPOS=6"),
]


def microseconds_each(call: Callable[[Any], object], inputs: Sequence[Any]) -> float:
    """Processor time, so that other programs on the machine count for little."""
    began = time.process_time()
    for one in inputs:
        call(one)
    return (time.process_time() - began) / len(inputs) * 1e6


def compare_cron(expression: str) -> None:
    timing = Cron(expression, timezone="Europe/Rome")
    series = timing.series()
    seconds = random.Random(expression).sample(range(3 * 365 * 86_400), SAMPLES)
    # Each side continues from the same distinct matches, as a worker does after a firing.
    times = {series.first(micros(NOW) + second * 1_000_000).time for second in seconds}
    matches = sorted(instant for instant in times if instant is not None)
    repeats = SAMPLES // len(matches)
    positions = [Position(instant, instant, instant - 1 - lap, 0) for lap in range(repeats) for instant in matches]
    starts = [moment(position.nominal).astimezone(timing.zone) for position in positions]
    plain = croniter(expression, starts[0])
    ours = microseconds_each(series.advance, positions)
    theirs = microseconds_each(lambda start: plain.get_next(datetime, start), starts)
    shared = microseconds_each(series.advance, positions[:1] * SAMPLES)
    print(f"{expression:20}{ours:10.1f}{theirs:10.1f}{theirs / ours:9.1f}x{shared:10.2f}")


def compare_rrule(days_old: int, *, with_dateutil: bool) -> None:
    start = NOW - timedelta(days_old)
    rule = "FREQ=MINUTELY;INTERVAL=5"
    instants = [micros(NOW) + index * 300_000_000 for index in range(SAMPLES)]
    ours = microseconds_each(lambda now: Recurrence(rule, start_time=start).series().first(now), instants[:200])
    theirs = f"{microseconds_each(rrulestr(rule, dtstart=start).after, [NOW]):10.0f}" if with_dateutil else ""
    print(f"{f'{days_old} days old':20}{ours:10.1f}{theirs}")


def refuse(timing: Cron | Recurrence) -> None:
    try:
        timing.series().first(micros(NOW))
    except NeverFires:
        return
    raise AssertionError(f"{timing} fires")


def create(start: datetime) -> None:
    timing = Simple(start_time=start)
    timing.definition()
    timing.series().first(0)


def main() -> None:
    print("Next cron time in Europe/Rome, in microseconds. 'ours' has no cached position; 'shared' has.")
    print(f"{'':20}{'ours':>10}{'croniter':>10}{'ratio':>10}{'shared':>10}")
    for expression in EXPRESSIONS:
        compare_cron(expression)
    print(f"\nLoading a five-minutely RRULE and finding its next time, in microseconds\n{'ours':>30}{'dateutil':>10}")
    compare_rrule(1, with_dateutil=True)
    compare_rrule(730, with_dateutil=True)
    compare_rrule(36_500, with_dateutil=False)
    print("\nRefusing a rule that never fires, in milliseconds")
    for timing in NEVER:
        print(f"{microseconds_each(refuse, [timing]) / 1000:8.1f}  {timing!r}")
    starts = [NOW + timedelta(seconds=second) for second in range(10 * SAMPLES)]
    print(f"\nA one-off's definition and first position: {microseconds_each(create, starts):.1f} microseconds")


if __name__ == "__main__":
    main()

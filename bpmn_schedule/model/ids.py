"""Ids that are made without asking the database, and sort by age.

An id is 11 hex digits of milliseconds and 12 of a counter that each process starts at random.
"""

import os
import secrets
from collections.abc import Iterator
from itertools import count

_counter = count(secrets.randbits(47))


def _reseed() -> None:
    global _counter
    _counter = count(secrets.randbits(47))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reseed)


def id_floor(now: int) -> str:
    """Text that sorts after every id made before `now`'s millisecond, and before the rest."""
    return f"{max(now, 0) // 1000:011x}"


def ids_at(now: int) -> Iterator[str]:
    """As many new ids as are taken from it."""
    return map(f"{id_floor(now)}%012x".__mod__, _counter)


def new_id(now: int) -> str:
    return next(ids_at(now))


def made_by(id: str) -> int:
    """The last microsecond at which this id can have been made."""
    return int(id[:11], 16) * 1000 + 999

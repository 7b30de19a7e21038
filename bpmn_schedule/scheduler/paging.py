"""Iterating over any number of rows, a page at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from bpmn_schedule.model.values import read_optional_name
from bpmn_schedule.storage.database import Database, Joinable
from bpmn_schedule.storage.listings import Page
from bpmn_schedule.storage.transaction import Transaction
from bpmn_schedule.timing.values import read_integer

_PAGE = 1000


class _Identified(Protocol):
    @property
    def id(self) -> str: ...


_T = TypeVar("_T", bound=_Identified)


def read_limit(limit: int | None) -> int:
    return 10**15 if limit is None else read_integer(limit, "limit", 0, 10**15)


def paged(
    database: Database,
    fetch: Callable[[Transaction, Page], Sequence[_T]],
    limit: int | None,
    after: str | None,
    newest_first: bool,
    connection: "Joinable | None" = None,
) -> Iterator[_T]:
    """The first page is read at once, so that a mistake is raised by the call and not by the loop over it."""
    left = read_limit(limit)

    def read(after: str | None) -> Sequence[_T]:
        return database.read(lambda tx: fetch(tx, Page(min(left, _PAGE), after, newest_first)), connection)

    def rows(page: Sequence[_T]) -> Iterator[_T]:
        nonlocal left
        yield from page
        while len(page) == _PAGE and (left := left - _PAGE):
            yield from (page := read(page[-1].id))

    return rows(read(read_optional_name(after, "after")))

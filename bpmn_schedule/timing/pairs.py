"""Options written as NAME=VALUE, as people type them."""

from collections.abc import Iterable

from bpmn_schedule.errors import invalid


def read_pairs(items: Iterable[str] | None, parameter: str, form: str) -> dict[str, list[str]]:
    """The values given for each name. A value may be empty, or hold an =. An error shows `form`."""
    values: dict[str, list[str]] = {}
    for item in items or ():
        name, equals, value = (part.strip() for part in item.partition("="))
        if not (name and equals):
            raise invalid(parameter, item.strip(), f"is not written as {form}.")
        values.setdefault(name, []).append(value)
    return values

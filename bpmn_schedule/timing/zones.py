"""Time zones, with rules from the tzdata package so that every worker agrees whatever its machine has."""

from functools import cache, lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from bpmn_schedule.errors import invalid, suggestion


class _PackagedZone(ZoneInfo):
    def __reduce__(self) -> tuple[Any, ...]:
        # A zone that was read from a file cannot be pickled, and neither could the datetimes that we hand out.
        return read_zone, (self.key,)

    def __repr__(self) -> str:
        return f"ZoneInfo({self.key!r})"


# IANA names that people take for a region's zone: the zone that they mean, and the one that the name stands for.
WINTER_ZONES = {"est": ("America/New_York", "America/Panama"), "mst": ("America/Denver", "America/Phoenix")}


def read_zone(name: object) -> ZoneInfo:
    """The zone with an IANA name, in any letter case and with spaces for underscores. None is UTC."""
    if name is None:
        return _load("UTC")
    text = name if isinstance(name, str) else getattr(name, "key", None) or str(name)
    return _find(text[:200])


@lru_cache(maxsize=1024)
def _find(text: str) -> ZoneInfo:
    folded = "/".join("_".join(part.split()) for part in text.casefold().split("/"))
    if folded in ("utc", "z"):
        return _load("UTC")
    if folded in WINTER_ZONES:
        meant, fixed = WINTER_ZONES[folded]
        raise invalid("timezone", text, f"has no summer time. Use {meant}, or {fixed} for the same offset all year.")
    names = _names()
    if folded in names:
        return _load(names[folded])
    city = next((name for key, name in names.items() if key.endswith(f"/{folded}")), None)
    hint = f" Did you mean {city!r}?" if city else suggestion(text, names.values())
    raise invalid("timezone", text, f"is not a time zone.{hint or ' Use a name such as Europe/Rome or UTC.'}")


@cache
def _names() -> dict[str, str]:
    from importlib.resources import files

    return {name.casefold(): name for name in files("tzdata").joinpath("zones").read_text("utf-8").split()}


@cache
def _load(name: str) -> ZoneInfo:
    from importlib.resources import files

    with files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as rules:
        return _PackagedZone.from_file(rules, key=name)

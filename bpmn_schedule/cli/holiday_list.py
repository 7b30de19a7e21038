"""The options for reading a holiday list, and what was read from one."""

from typing import Annotated

from typer import Option

from bpmn_schedule.cli.options import text_option
from bpmn_schedule.cli.terminal import Cell, Terminal, dim
from bpmn_schedule.timing import COLUMN_MEANINGS, HolidayList, ListEntry, plural

Columns = Annotated[
    list[str] | None,
    text_option(
        "--column", value="NAME=MEANING", help=f"What a column means: {', '.join(COLUMN_MEANINGS)}. Repeatable."
    ),
]
Only = Annotated[
    list[str] | None, text_option("--only", value="NAME=VALUE", help="Keep the lines with this value. Repeatable.")
]
Skip = Annotated[list[int] | None, Option("--skip", metavar="N", help="Leave out this line or event. Repeatable.")]
DateOrder = Annotated[str | None, text_option("--date-order", value="ORDER", help="day-first or month-first.")]
Year = Annotated[int | None, Option("--year", metavar="YEAR", help="The year of dates that have none.")]
Sheet = Annotated[str | None, text_option("--sheet", value="NAME", help="The workbook's sheet to read.")]
Encoding = Annotated[str | None, text_option("--encoding", value="NAME", help="The file's encoding, such as cp1250.")]


def show_list(out: Terminal, holidays: HolidayList) -> None:
    columns = ", ".join(f"{column} = {meaning}" for column, meaning in holidays.columns.items())
    guessed = "Windows-1252. If names look wrong, give --encoding." if holidays.encoding == "cp1252" else None
    out.facts({"Columns": columns, "Encoding": guessed})
    out.table(("At", "Is", "Days", "For"), map(_entry_row, holidays.entries))
    out.say()


def _entry_row(entry: ListEntry) -> list[Cell]:
    if entry.effect == "left out":
        return [dim(entry.place), dim(entry.effect), _days(entry), dim(f"{entry.note}: {entry.text}")]
    effect = f"closes at {entry.closes_at:%H:%M}" if entry.closes_at else entry.effect
    return [entry.place, effect, _days(entry), entry.name]


def _days(entry: ListEntry) -> str:
    days = [f"{day:%a} {day}" for day in entry.days]
    return " and ".join(days) if len(days) < 3 else f"{plural(len(days), 'day')} from {days[0]} to {days[-1]}"

"""What checking a diagram finds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from bpmn_schedule.errors import ScheduleError

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    """One remark on a diagram. `problem` and `fix` are whole sentences; only an error stops a deployment."""

    severity: Severity
    file: str
    line: int | None
    element: str | None
    problem: str
    fix: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        element = f"{self.element}: " if self.element else ""
        text = " ".join(f"{place}: {self.severity}: {element}{self.problem} {self.fix}".split())
        # Ids and names come from the diagram, and this line goes to terminals.
        return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class InvalidDiagram(ScheduleError):
    """A diagram cannot be deployed. The message lists the errors among `findings`, one a line."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(findings)
        errors = [finding for finding in self.findings if finding.severity == "error"]
        super().__init__("\n".join(map(str, errors or self.findings)))

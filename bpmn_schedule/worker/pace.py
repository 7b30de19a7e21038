"""How long a worker sleeps between passes."""

from bpmn_schedule.worker.survey import Survey

# The longest sleep, and so how soon work that another process adds for now is noticed.
_POLL_SECONDS = 0.25
_SHORTEST_SECONDS = 0.005


class Pace:
    def __init__(self) -> None:
        self._blocked_for = _SHORTEST_SECONDS
        self._last_look = 0

    def pause(self, seen: Survey, took: float, *, moved: bool) -> float:
        """The sleep after a pass that saw this, and took so many seconds over it."""
        # A time that is near on a clock that stands still gets no nearer.
        clock_stands, self._last_look = seen.now == self._last_look, seen.now
        wait = _POLL_SECONDS if seen.next_time is None else (seen.next_time - seen.now) / 1e6
        if not moved and (seen.sources or wait <= 0 or clock_stands):
            # What is due is locked by another transaction, or has no thread. That usually passes at once, but may last.
            self._blocked_for = min(self._blocked_for * 2, _POLL_SECONDS)
            return self._blocked_for if wait <= 0 or clock_stands else min(self._blocked_for, wait)
        self._blocked_for = _SHORTEST_SECONDS
        return 0 if moved else min(_POLL_SECONDS, wait - took / 2)

"""When a step may assume that a key is free, so that one statement checks the keys of a whole batch."""

from bpmn_schedule.scheduler.caller import Caller

# A wrong guess costs as much as some ten right ones save.
FREE_IN_A_ROW = 50


class WrongGuess(BaseException):
    """The step must begin again. It is no Exception, so that no diagram takes it for a failure of its own."""


class KeyGuesses:
    """Most elements always create under a new key, such as an order's number, or always under an old one."""

    def __init__(self) -> None:
        self._free: dict[tuple[str | None, str | None], int] = {}

    def expects_free(self, caller: Caller) -> bool:
        return self._free.get((caller.process, caller.element), 0) >= FREE_IN_A_ROW

    def note(self, caller: Caller, *, free: bool) -> None:
        element = caller.process, caller.element
        self._free[element] = self._free.get(element, 0) + 1 if free else 0

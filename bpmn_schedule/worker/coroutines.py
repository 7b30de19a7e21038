"""Running `async def` tasks and subscribers for a worker's threads."""

import threading
from collections.abc import Awaitable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


class Coroutines:
    """All run on one event loop, so that they can share clients: the application's, or else one of our own."""

    def __init__(self) -> None:
        self.application_loop: AbstractEventLoop | None = None
        self._own: AbstractEventLoop | None = None
        self._guard = threading.Lock()

    def wait_for(self, awaitable: Awaitable[object]) -> object:
        import asyncio

        async def guarded() -> tuple[object, BaseException | None]:
            # SystemExit would stop the loop, and with it every other task.
            try:
                return await awaitable, None
            except BaseException as error:
                return None, error

        with self._guard:
            loop = self.application_loop or self._own
            if loop is None:
                loop = self._own = asyncio.new_event_loop()
                threading.Thread(target=_serve, args=(loop,), name="bpmn-schedule async", daemon=True).start()
        result, error = asyncio.run_coroutine_threadsafe(guarded(), loop).result()
        if error:
            raise error
        return result

    def close(self) -> None:
        with self._guard:
            if self._own:
                self._own.call_soon_threadsafe(self._own.stop)
            self._own = self.application_loop = None


def _serve(loop: "AbstractEventLoop") -> None:
    loop.run_forever()
    loop.close()

"""The threads that run jobs."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from bpmn_schedule.worker.job import Job, Outcome


class Pool:
    """Jobs pass through two deques, with no future and no lock for each, since most take only microseconds.

    With no threads, the jobs run in `work_inline`.
    """

    def __init__(self, threads: int, run: Callable[[Job], None], on_drained: Callable[[], None]) -> None:
        self.size, self._run, self._on_drained = threads, run, on_drained
        self.waiting: deque[Job] = deque()
        self.finished: deque[Job] = deque()
        self._current: list[Job | None] = [None] * threads
        self._idle: list[threading.Lock] = []
        self._guard = threading.Lock()
        self._started = 0
        self._closed = False

    @property
    def running(self) -> list[Job]:
        return [job for job in self._current if job is not None]

    @property
    def free(self) -> int:
        return max(self.size, 1) - len(self.running)

    def submit(self, jobs: Iterable[Job]) -> None:
        self.waiting.extend(jobs)
        self._recruit()

    def take_finished(self) -> list[Job]:
        return _drain(self.finished)

    def take_back(self) -> list[Job]:
        """The jobs that no thread has begun."""
        return _drain(self.waiting)

    def work_inline(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self.waiting and time.monotonic() < until:
            job = self.waiting.popleft()
            try:
                self._run(job)
            finally:
                self.finished.append(job)

    def close(self) -> None:
        with self._guard:
            self._closed = True
            while self._idle:
                self._idle.pop().release()

    def _recruit(self) -> None:
        """Wake one thread. Each wakes the next if work is left when it gets to run, so quick jobs need few."""
        with self._guard:
            if self._idle:
                self._idle.pop().release()
            elif self._started < self.size:
                name = f"bpmn-schedule {self._started + 1}"
                threading.Thread(target=self._work, args=(self._started,), name=name, daemon=True).start()
                self._started += 1

    def _work(self, number: int) -> None:
        waiting, finished, current, run = self.waiting, self.finished, self._current, self._run
        wake_up = threading.Lock()
        wake_up.acquire()
        while not self._closed:
            if len(waiting) > 1:
                self._recruit()
            while True:
                try:
                    job = current[number] = waiting.popleft()
                except IndexError:
                    break
                try:
                    run(job)
                except KeyboardInterrupt as error:
                    # Only the main thread is ever interrupted, so here the job's own code raised it.
                    job.outcome, job.error, job.delay = Outcome.FAILED, error, None
                finished.append(job)
            current[number] = None
            self._on_drained()
            with self._guard:
                if waiting or self._closed:
                    continue
                self._idle.append(wake_up)
            wake_up.acquire()


def _drain(jobs: deque[Job]) -> list[Job]:
    taken = []
    with suppress(IndexError):
        while True:
            taken.append(jobs.popleft())
    return taken

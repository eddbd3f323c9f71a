"""Work that must not hold up Slicer.

A job is a generator. It yields a `Request`, which `remote` makes, and is resumed with the worker's result; or it yields
None to let the interface breathe. Jobs run one at a time, in order, as `Jobs.poll` is called.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from LungReconLib.client.worker import Worker, WorkerError
from LungReconLib.core.errors import InputError, system_fault
from LungReconLib.core.message_files import take_message
from LungReconLib.core.progress import Step

log = logging.getLogger(__name__)

_SLICE_S = 0.02  # of work in Slicer's process, between breaths


class Cancelled(Exception):
    """The user stopped the job."""


@dataclass(frozen=True)
class Request:
    step: str  # a function of the worker's, as module:name
    arguments: Sequence[Any]
    keywords: Mapping[str, Any]
    own_process: bool = False  # for long steps: cancelling one leaves the warm worker alive, and its memory is freed
    on_progress: Callable[[Step], None] | None = None


type Work[T] = Generator[Request | None, Any, T]


@dataclass
class Job:
    title: str
    work: Work[Any]
    callback: Callable[["Job"], None] | None = None
    stages: Mapping[str, float] = field(default_factory=dict)  # in order, with their shares of the time
    automatic: bool = False  # upkeep that the user did not ask for
    quiet: bool = False  # one of many a second, of which only a failure is news
    done: bool = False
    result: Any = None
    error: Exception | None = None
    notices: list[str] = field(default_factory=list)
    stage: str = ""
    fraction: float = 0.0
    _first_report: tuple[float, float] | None = None

    def report(self, step: Step) -> None:
        self.stage, shares = step.stage, self.stages or {step.stage: 1.0}
        if step.stage in shares:
            before = sum(list(shares.values())[: list(shares).index(step.stage)])
            self.fraction = (before + shares[step.stage] * step.done / max(step.total, 1)) / sum(shares.values())
            self._first_report = self._first_report or (time.monotonic(), self.fraction)

    @property
    def seconds_left(self) -> float | None:
        if self._first_report is None or self.fraction < self._first_report[1] + 0.05:
            return None
        started, first = self._first_report
        return (time.monotonic() - started) * (1 - self.fraction) / (self.fraction - first)


class Jobs:
    def __init__(
        self, start_worker: Callable[[], Worker], on_change: Callable[[], None], on_progress: Callable[[], None]
    ) -> None:
        self._start_worker, self._on_change, self._on_progress = start_worker, on_change, on_progress
        self.queue: deque[Job] = deque()
        self.last: Job | None = None  # the latest that has ended with something to tell
        self.warm: Worker | None = None
        self.asked: tuple[Worker, Request] | None = None
        self.broken: list[str] = []  # packages that look installed, and that a worker could not load
        self._polling = False

    @property
    def busy(self) -> bool:
        return any(not job.automatic for job in self.queue)

    @property
    def pause_s(self) -> float:
        """Until the next poll. A long step is left in peace: it wants every core."""
        return 0.0 if self.asked is None else 0.1 if self.asked[1].own_process else 0.005

    def add(self, job: Job) -> Job:
        self.queue.append(job)
        if not job.quiet:
            self._on_change()
        return job

    def poll(self) -> None:
        if self._polling or not self.queue:
            return
        job, deadline, self._polling = self.queue[0], time.monotonic() + _SLICE_S, True
        try:
            if self.asked:
                self._listen(job, *self.asked)
            while not self.asked and time.monotonic() < deadline:
                self._ask(next(job.work))
        except StopIteration as stop:
            self._finish(job, stop.value, None)
        except (OSError, MemoryError) as error:
            self._finish(job, None, InputError(system_fault(error)))
        except Exception as error:
            if not isinstance(error, InputError | WorkerError):
                log.exception("%s failed", job.title)
            self._finish(job, None, error)
        finally:
            self._polling = False

    def wait(self, job: Job, meanwhile: Callable[[], None]) -> Any:
        if self._polling:
            raise RuntimeError("A step cannot block inside another step. Give it a callback.")
        while not job.done:
            self.poll()
            meanwhile()
            time.sleep(self.pause_s)
        if job.error:
            raise job.error
        return job.result

    def cancel(self) -> None:
        for job in list(self.queue):
            self._finish(job, None, Cancelled(f"{job.title} was cancelled."))

    def shut_down(self) -> None:
        self.cancel()
        self.stop_worker()
        self.last = None

    def stop_worker(self) -> None:
        if self.warm:
            self.warm.stop()
        self.warm = None

    def _ask(self, request: Request | None) -> None:
        if request is None:
            return
        if not request.own_process and not (self.warm and self.warm.alive):
            self.stop_worker()
            self.warm = self._start_worker()
        worker = self._start_worker() if request.own_process else self.warm
        assert worker
        self.asked = (worker, request)
        worker.ask(request.step, request.arguments, request.keywords)
        if not self.queue[0].quiet:
            self._on_change()

    def _release(self, kill: bool = False) -> None:
        assert self.asked
        (worker, request), self.asked = self.asked, None
        if kill or request.own_process:
            worker.stop()
            self.warm = None if worker is self.warm else self.warm

    def _listen(self, job: Job, worker: Worker, request: Request) -> None:
        replies = worker.replies()
        for reply in replies:
            if "progress" in reply:
                job.report(step := Step(**reply["progress"]))
                if request.on_progress:
                    request.on_progress(step)
            elif "notice" in reply:
                job.notices.append(reply["notice"])
            else:
                self._release()
                if "result" in reply:
                    self._ask(job.work.send(take_message(worker.folder / reply["result"])))
                elif "refusal" in reply:
                    self._ask(job.work.throw(InputError(reply["refusal"])))
                elif "broken" in reply:
                    self.broken = reply["broken"]
                    self.stop_worker()
                    raise InputError(
                        f"These packages do not load: {', '.join(self.broken)}. Press Install to mend them."
                    )
                else:
                    log.error(reply["failure"])
                    raise WorkerError(f"{job.title} failed: {reply['failure'].strip().splitlines()[-1]}")
        if replies:
            self._on_progress()

    def _finish(self, job: Job, result: Any, error: Exception | None) -> None:
        if self.asked:
            self._release(kill=True)
        job.work.close()
        self.queue.remove(job)
        job.done, job.result, job.error, self._polling = True, result, error, False
        if not job.automatic or job.notices or (error and not isinstance(error, Cancelled)):
            self.last = job
        if error or not job.quiet:
            self._on_change()
        if job.callback:
            job.callback(job)

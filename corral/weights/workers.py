"""Spreading a download over processes, since one Python process cannot fill a fast link.

A worker gets its job as a line on standard input, which keeps secrets out of its arguments, and
reports in lines on standard output. It stops when its input closes, so it ends with its parent.
"""

import contextvars
import json
import logging
import math
import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, Failure, SupersededError, TransientError
from corral.basics.progress import MIB
from corral.basics.values import Value
from corral.sources.hub import Hub
from corral.spec.settings.storage import HubSettings, StoreSettings
from corral.spec.weight_sets import HubFile, WeightSet
from corral.weights.stores.store import Store, open_store
from corral.weights.transfer import transfer

BUFFER_MIB_A_PROCESS = 64
BYTES_WORTH_A_PROCESS = 512 * MIB
STOP_SECONDS = 10

logger = logging.getLogger(__name__)


class Job(Value):
    """Download all of `weights.files` into the store, under `prefix`."""

    hub: HubSettings
    store: StoreSettings
    prefix: str
    weights: WeightSet


def count_processes(settings: StoreSettings, bytes_total: int, cores: int) -> int:
    """A process keeps about two cores busy, because hashing and sockets release the GIL."""
    limits = (
        cores // 2,
        settings.buffer_mib // BUFFER_MIB_A_PROCESS,
        bytes_total // BYTES_WORTH_A_PROCESS,
    )
    return settings.processes or max(1, min(limits))


def share_out(files: Sequence[HubFile], processes: int) -> list[list[HubFile]]:
    """At most `processes` shares, of nearly equal size and none empty."""
    shares: list[list[HubFile]] = [[] for _ in range(min(processes, len(files)))]
    for file in sorted(files, key=lambda file: -file.size):
        min(shares, key=lambda share: (sum(file.size for file in share), len(share))).append(file)
    return shares


def download(job: Job, hub: Hub, store: Store, on_bytes: Callable[[int], None]) -> None:
    """This process takes the first share, and a worker takes each of the others."""
    files = job.weights.files
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    shares = share_out(files, count_processes(job.store, sum(file.size for file in files), cores))
    workers: list[_Worker] = []

    def raise_any_failure() -> None:
        for worker in workers:
            if worker.failure:
                raise worker.failure

    deadline = Deadline(math.inf, guard=raise_any_failure)
    jobs = [_narrowed(job, share, len(shares)) for share in shares]
    try:
        for other in jobs[1:]:
            workers.append(_Worker(other, on_bytes))
        for own in jobs[:1]:
            _run(own, hub, store, deadline, on_bytes)
        while not all(worker.listener_ended for worker in workers):
            deadline.sleep(0.02, "the other processes")
        raise_any_failure()
    finally:
        for worker in workers:
            worker.ask_to_stop()
        for worker in workers:
            worker.wait()


def _narrowed(job: Job, share: list[HubFile], shares: int) -> Job:
    store = job.store.model_copy(update={"buffer_mib": max(16, job.store.buffer_mib // shares)})
    weights = job.weights.model_copy(update={"files": tuple(share)})
    return job.model_copy(update={"store": store, "weights": weights})


def _run(
    job: Job, hub: Hub, store: Store, deadline: Deadline, on_bytes: Callable[[int], None]
) -> None:
    transfer(
        job.weights.files,
        partial(hub.open, job.weights.repo, job.weights.commit),
        store,
        job.prefix,
        buffer_bytes=job.store.buffer_mib * MIB,
        deadline=deadline,
        on_bytes=on_bytes,
    )


class _Worker:
    def __init__(self, job: Job, on_bytes: Callable[[int], None]) -> None:
        self.failure: CorralError | None = None
        self.listener_ended = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        line = json.dumps(job.model_dump(), default=lambda secret: secret.get_secret_value())
        listen = partial(contextvars.copy_context().run, self._listen, line, on_bytes)
        threading.Thread(target=listen, daemon=True).start()

    def ask_to_stop(self) -> None:
        with suppress(BrokenPipeError):
            self._input.close()

    def wait(self) -> None:
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _listen(self, job_line: str, on_bytes: Callable[[int], None]) -> None:
        with suppress(BrokenPipeError, ValueError):  # It died, or was asked to stop, at once.
            print(job_line, file=self._input, flush=True)
        with self._output as lines:
            for line in lines:
                with suppress(ValueError):  # A killed worker's last line may be cut short.
                    self._handle(json.loads(line), on_bytes)
        if (status := self._process.wait()) and not self.failure:
            self.failure = TransientError(
                f"A process that was moving files died with status {status}.",
                "If it ran out of memory, lower the store's buffer_mib or processes.",
            )
        self.listener_ended = True

    def _handle(self, report: dict[str, Any], on_bytes: Callable[[int], None]) -> None:
        if "bytes" in report:
            on_bytes(report["bytes"])
        elif "warning" in report:
            logger.warning("%s", report["warning"])
        else:
            self.failure = Failure.model_validate(report["failure"]).to_error()


def _report(**fields: Any) -> None:
    with suppress(BrokenPipeError):  # The parent is gone, and we are about to notice.
        os.write(sys.stdout.fileno(), json.dumps(fields).encode() + b"\n")


class _Reporter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _report(warning=record.getMessage())


def _work() -> int:
    for number in (signal.SIGINT, signal.SIGTERM):  # The parent gets these too, and tells us.
        signal.signal(number, signal.SIG_IGN)
    logging.getLogger("corral").addHandler(_Reporter())

    def stop_if_input_closed() -> None:
        if select.select([sys.stdin], [], [], 0)[0]:
            raise SupersededError("Staging was stopped.")

    try:
        job = Job.model_validate_json(sys.stdin.readline())
        deadline = Deadline(math.inf, guard=stop_if_input_closed)
        hub, store = Hub(job.hub, deadline), open_store(job.store, deadline)
        store.prepare(0)  # A first answer shows that later failures are worth retrying.
        _run(job, hub, store, deadline, lambda count: _report(bytes=count))
    except Exception as error:
        _report(failure=Failure.of(error).model_dump())
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_work())

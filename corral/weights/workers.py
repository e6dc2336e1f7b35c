"""Spreading a download over processes, since one Python process cannot fill a fast link.

A worker gets its job as a line on standard input, which keeps secrets out of its arguments, and
reports in lines on standard output. It stops when its input closes, so it ends with its parent.
"""

import json
import logging
import os
import select
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from subprocess import PIPE, Popen, TimeoutExpired
from typing import Any

from corral.basics.clock import Deadline
from corral.basics.errors import Failure, SupersededError, TransientError
from corral.basics.progress import MIB
from corral.basics.threads import Pool
from corral.basics.values import Value
from corral.sources.factory import Sources
from corral.spec.settings.storage import HubSettings, StoreSettings
from corral.spec.weight_sets import Snapshot, WeightFile, total_bytes
from corral.weights.stores.factory import open_store
from corral.weights.stores.store import Store
from corral.weights.transfer import transfer

BUFFER_MIB_A_PROCESS = 64
BYTES_WORTH_A_PROCESS = 512 * MIB
STOP_SECONDS = 10
_COMMAND = (sys.executable, "-P", "-m", __name__)

logger = logging.getLogger(__name__)


class Job(Value):
    """Download `files` into the store, under `prefix`."""

    hub: HubSettings
    store: StoreSettings
    prefix: str
    origin: Snapshot
    files: tuple[WeightFile, ...]
    """Some of the origin's, each with the hash of its content."""


def count_processes(settings: StoreSettings, bytes_total: int, cores: int) -> int:
    """A process keeps about two cores busy, because hashing and sockets release the GIL."""
    limits = (
        cores // 2,
        settings.buffer_mib // BUFFER_MIB_A_PROCESS,
        bytes_total // BYTES_WORTH_A_PROCESS,
    )
    return settings.processes or max(1, min(limits))


def share_out(files: Sequence[WeightFile], processes: int) -> list[list[WeightFile]]:
    """At most `processes` shares, of nearly equal size and none empty."""
    shares: list[list[WeightFile]] = [[] for _ in range(min(processes, len(files)))]
    for file in sorted(files, key=lambda file: -file.size):
        min(shares, key=lambda share: (total_bytes(share), len(share))).append(file)
    return shares


def download(
    job: Job, sources: Sources, store: Store, on_bytes: Callable[[int], None]
) -> list[WeightFile]:
    """Like `transfer`. This process takes the first share, and a worker each of the others."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    shares = share_out(job.files, count_processes(job.store, total_bytes(job.files), cores))
    narrowed = job.store.replace(buffer_mib=max(16, job.store.buffer_mib // len(shares)))
    own, *others = (job.replace(store=narrowed, files=tuple(share)) for share in shares)
    errors: list[BaseException] = []
    ended: SimpleQueue[list[WeightFile]] = SimpleQueue()

    def raise_any_failure() -> None:
        if errors:
            raise errors[0]

    deadline = Deadline(guard=raise_any_failure)
    listeners, workers = Pool(len(others), errors), []
    try:
        for other in others:
            workers.append(Popen(_COMMAND, stdin=PIPE, stdout=PIPE, text=True))
            listeners.submit(_listen, workers[-1], other, on_bytes, ended)
        stored = _run(own, sources, store, deadline, on_bytes)
        for _ in workers:
            stored += listeners.take(ended, deadline, "the other processes")
        return stored
    finally:
        listeners.close()
        _stop(workers)


def _run(
    job: Job, sources: Sources, store: Store, deadline: Deadline, on_bytes: Callable[[int], None]
) -> list[WeightFile]:
    as_pinned = sources.at(job.origin).open
    return transfer(
        job.files, as_pinned, store, job.prefix, job.store.buffer_mib, deadline, on_bytes
    )


def _listen(
    worker: Popen[str],
    job: Job,
    on_bytes: Callable[[int], None],
    ended: SimpleQueue[list[WeightFile]],
) -> None:
    assert worker.stdin and worker.stdout
    line = json.dumps(job.model_dump(), default=lambda secret: secret.get_secret_value())
    with suppress(BrokenPipeError, ValueError):  # It died, or was asked to stop, at once.
        print(line, file=worker.stdin, flush=True)
    stored = []
    with worker.stdout as lines:
        for line in lines:
            with suppress(ValueError):  # A killed worker's last line may be cut short.
                match json.loads(line):
                    case {"bytes": count}:
                        on_bytes(count)
                    case {"stored": file}:
                        stored.append(WeightFile.model_validate(file))
                    case {"warning": warning}:
                        logger.warning("%s", warning)
                    case {"failure": failure}:
                        raise Failure.model_validate(failure).to_error()
    if status := worker.wait():
        raise TransientError(
            f"A process that was moving files died with status {status}.",
            "If it ran out of memory, lower the store's buffer_mib or processes.",
        )
    ended.put(stored)


def _stop(workers: Sequence[Popen[str]]) -> None:
    for pipe in filter(None, (worker.stdin for worker in workers)):
        with suppress(BrokenPipeError):
            pipe.close()
    for worker in workers:
        with suppress(TimeoutExpired):
            worker.wait(STOP_SECONDS)
        worker.kill()  # This does nothing to one that has ended.
        worker.wait()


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
        deadline = Deadline(guard=stop_if_input_closed)
        sources, store = Sources(job.hub, job.store, deadline), open_store(job.store, deadline)
        store.prepare(0)  # A first answer shows that later failures are worth retrying.
        for file in _run(job, sources, store, deadline, lambda count: _report(bytes=count)):
            _report(stored=file.model_dump())
    except Exception as error:
        _report(failure=Failure.of(error).model_dump())
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_work())

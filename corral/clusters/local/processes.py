"""Starting, finding and stopping a submission's processes.

A process is known by a mark in its environment, never by a remembered id. So a reused id is
never mistaken for it, its children are found even after it has died, and there is no moment
in which it runs unrecorded.
"""

import json
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Literal

import psutil

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError
from corral.basics.values import Value
from corral.spec.plan import AttemptRef

MARK = "CORRAL_PROCESS"
_VARIABLE = f"\0{MARK}=".encode()
TERMINATE_SECONDS = 5


class Mark(Value):
    kind: Literal["uploader", "service"]
    owner: AttemptRef
    slot: int = 0
    """Which of a service's replicas."""


def start(
    mark: Mark,
    command: Sequence[str],
    environment: Mapping[str, str],
    output: IO[bytes] | int,
    folder: Path | None = None,
) -> subprocess.Popen[bytes]:
    """Start it in a session of its own, where neither Ctrl-C nor our exit reaches it."""
    try:
        return subprocess.Popen(
            command,
            env={**environment, MARK: mark.model_dump_json()},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            cwd=folder,
            start_new_session=True,
        )
    except OSError as error:
        raise PermanentError(
            f"Cannot start {command[0]}: {error.strerror}.", "Check the launch specification."
        ) from error


def marked() -> Iterator[tuple[Mark, psutil.Process]]:
    """It reads /proc itself, since it runs every second and psutil would parse every variable."""
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError, ValueError):
            with open(f"/proc/{pid}/environ", "rb", buffering=0) as environment:  # noqa: PTH123
                _, found, rest = (b"\0" + environment.read()).partition(_VARIABLE)
            if found:
                yield _read_mark(rest.partition(b"\0")[0]), psutil.Process(pid)


@lru_cache(maxsize=1024)
def _read_mark(text: bytes) -> Mark:
    return Mark.read(json.loads(text))


def is_first(process: psutil.Process) -> bool:
    """Whether it is one that `start` started, and not a child of that."""
    with suppress(OSError):
        return os.getsid(process.pid) == process.pid
    return False


def find(mark: Mark) -> list[psutil.Process]:
    found = [process for its_mark, process in marked() if its_mark == mark]
    for process in list(found):
        with suppress(psutil.Error):  # A child may have cleared its environment.
            found += [child for child in process.children(recursive=True) if child not in found]
    return [process for process in found if _lives(process)]


def stop(mark: Mark, deadline: Deadline) -> bool:
    """Ask them to end, then insist. False if there were none."""
    remaining = find(mark)
    there_were_some = bool(remaining)
    insist_at = deadline.clock.monotonic() + TERMINATE_SECONDS
    for process in remaining:
        with suppress(psutil.NoSuchProcess):
            process.terminate()  # psutil refuses to signal an id that has been reused.
    while remaining := [process for process in remaining if _lives(process)] or find(mark):
        if deadline.clock.monotonic() >= insist_at:
            for process in remaining:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        deadline.sleep(0.05, f"the {mark.kind}'s process {remaining[0].pid} to end")
    return there_were_some


def listening_port(processes: Sequence[psutil.Process]) -> int | None:
    for process in processes:
        with suppress(psutil.Error):
            for connection in process.net_connections("tcp4"):
                if connection.status == psutil.CONN_LISTEN:
                    return connection.laddr.port
    return None


def ending(status: int) -> str:
    if status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


def cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.Error):
            times = process.cpu_times()
            total += times.user + times.system
    return total


def _lives(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False

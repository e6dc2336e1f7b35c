"""The uploader as a process on this machine."""

import os
import subprocess
import sys
from collections.abc import Callable

from pydantic import SecretStr

from corral.basics.clock import Deadline
from corral.basics.errors import TransientError
from corral.clusters.local import processes
from corral.clusters.local.processes import Mark
from corral.spec.plan import AttemptRef, Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.weights.uploader import failure_in, stage_arguments, stage_environment

_TAIL_LINES = 15


def run(
    plan: Plan,
    settings: ClusterSettings,
    on_line: Callable[[str], None],
    deadline: Deadline,
    hub_token: SecretStr | None,
) -> None:
    mark = Mark(kind="uploader", owner=plan.owner)
    processes.stop(mark, deadline)  # Its output went to a dead run. Its finished files stay.
    arguments = stage_arguments(plan, settings.store)
    environment = stage_environment(settings, hub_token) | {"PYTHONUNBUFFERED": "1"}
    command = [sys.executable, "-m", "corral_app", *arguments]
    child = processes.start(mark, command, environment, subprocess.PIPE)
    try:
        lines = _relay(child, on_line, deadline)
        status = child.wait()
    except BaseException:
        child.terminate()
        raise
    finally:
        processes.stop(mark, Deadline(60))
        child.poll()
    if status:
        raise failure_in(lines) or TransientError(
            f"The uploader {processes.ending(status)}.",
            "Check this machine's memory and disk.",
            lines[-_TAIL_LINES:],
        )


def stop(owner: AttemptRef, deadline: Deadline) -> bool:
    return processes.stop(Mark(kind="uploader", owner=owner), deadline)


def _relay(
    child: subprocess.Popen[bytes], on_line: Callable[[str], None], deadline: Deadline
) -> list[str]:
    """Until it exits, not until the pipe closes: a child of its own may be holding that open."""
    assert child.stdout
    os.set_blocking(child.stdout.fileno(), False)
    lines, partial, has_exited = [], b"", False
    while not has_exited:
        deadline.sleep(0.02, "the uploader")
        has_exited = child.poll() is not None
        *whole, partial = (partial + (child.stdout.read() or b"")).split(b"\n")
        for line in [*whole, partial] if has_exited and partial else whole:
            lines.append(line.decode(errors="replace").rstrip())
            on_line(lines[-1])
    child.stdout.close()
    return lines

"""Running a worker for as long as a command lasts, and leaving nothing half done after it."""

import os
import subprocess
import sys
from contextlib import suppress
from typing import IO

import psutil

from corral.basics.errors import Failure
from corral.basics.home import home
from corral.clusters.local.processes import MARK
from corral.registry.registry import Registry
from corral.registry.schema import submissions
from corral_app.terminal import at_end, err
from flows import actions
from tasks.runtime.run import lifecycle_of
from tasks.runtime.runs import POOL

STOP_SECONDS = 20
_STOPPED = Failure(kind="transient", message="The worker was stopped.", remedy="Submit it again.")


def start_worker(registry: Registry, output: IO[bytes] | None) -> subprocess.Popen[bytes]:
    environment = {
        "PREFECT_WORKER_QUERY_SECONDS": "1",
        **os.environ,
        "CORRAL_HOME": str(home()),  # Runs start in another folder.
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO",
    }
    worker = subprocess.Popen(
        [sys.executable, "-m", "corral_app.hosting.worker_host", POOL],
        env=environment,
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )
    at_end.callback(_stop, registry, worker)
    return worker


def _stop(registry: Registry, worker: subprocess.Popen[bytes]) -> None:
    """End the worker's runs and clean up after them. Deployed models go on serving."""
    runs = _runs_of(worker)
    worker.communicate()
    if not runs:
        return
    err.print("Stopping the runs in progress...")
    for attempt in registry.attempts(submissions.c.status == "pending"):
        if attempt.run_id in runs.values():
            lifecycle_of(registry).fail(attempt.owner, _STOPPED)
    for process in runs:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    for process in psutil.wait_procs(runs, timeout=STOP_SECONDS)[1]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    for attempt in registry.current_attempts(submissions.c.cleanup_pending):
        actions.clean_up(registry, attempt.owner, queue=False)


def _runs_of(worker: subprocess.Popen[bytes]) -> dict[psutil.Process, str]:
    """Each process of a flow run, with the run's id."""
    runs = {}
    with suppress(psutil.NoSuchProcess):
        for process in psutil.Process(worker.pid).children(recursive=True):
            with suppress(psutil.Error):
                if MARK not in (environment := process.environ()):
                    runs[process] = environment.get("PREFECT__FLOW_RUN_ID", "")
    return runs

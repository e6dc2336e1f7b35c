"""Running a worker for as long as a command lasts, and leaving nothing half done after it."""

import os
import secrets
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO

import psutil

from corral.basics.errors import CorralError, Failure
from corral.basics.home import home
from corral.clusters.local.processes import MARK
from corral.registry.registry import Registry
from corral.registry.schema import submissions
from corral_app.terminal import at_end, err
from flows import actions
from tasks.runtime.run import lifecycle_of
from tasks.runtime.runs import POOL, requeue_run

STOP_SECONDS = 20
_STOPPED = Failure(kind="transient", message="The worker was stopped.", remedy="Submit it again.")
_WORKER = "CORRAL_WORKER"

Runs = dict[psutil.Process, str]
"""Each process of a flow run, with the run's id."""


def start_worker(
    registry: Registry, output: IO[bytes] | None, will_restart: Callable[[], bool] = lambda: False
) -> subprocess.Popen[bytes]:
    """When the command ends, its runs fail, or if it `will_restart`, go back into the queue."""
    environment = {
        "PREFECT_WORKER_QUERY_SECONDS": "1",
        **os.environ,
        "CORRAL_HOME": str(home()),  # Runs start in another folder.
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO",
        _WORKER: secrets.token_hex(8),
    }
    worker = subprocess.Popen(
        [sys.executable, "-m", "corral_app.hosting.worker_host", POOL],
        env=environment,
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )

    def stop() -> None:
        is_ours_to_stop = worker.poll() is None  # The runs of one that died can finish alone.
        worker.communicate()
        if is_ours_to_stop and (runs := _runs_of(environment[_WORKER])):
            (_hand_over if will_restart() else _end)(registry, runs)

    at_end.callback(stop)
    return worker


def _hand_over(registry: Registry, runs: Runs) -> None:
    """Killed, a run calls no hook and undoes nothing. Its next process adopts what it made."""
    err.print("Handing the runs in progress back to Prefect...")
    _kill(list(runs))
    registry.leases.release_for({process.pid for process in runs})
    for run_id in set(runs.values()):
        try:
            if not requeue_run(run_id) and (attempt := registry.attempt_of_run(run_id)):
                actions.fail(registry, attempt.owner, _STOPPED, queue=True)
        except CorralError as error:
            err.print(f"{error.message} Run {run_id} is left to `reconcile`.", style="yellow")


def _end(registry: Registry, runs: Runs) -> None:
    """Stop the runs, fail their attempts and clean up. Deployed models go on serving."""
    err.print("Stopping the runs in progress...")
    for attempt in registry.attempts(submissions.c.status == "pending"):
        if attempt.run_id in runs.values():
            lifecycle_of(registry).fail(attempt.owner, _STOPPED)
    for process in runs:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    _kill(psutil.wait_procs(runs, timeout=STOP_SECONDS)[1])
    for attempt in registry.current_attempts(submissions.c.cleanup_pending):
        actions.clean_up(registry, attempt.owner, queue=False)


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes, timeout=2)


def _runs_of(worker: str) -> Runs:
    runs = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, KeyError):
            environment = process.environ()
            if environment[_WORKER] == worker and MARK not in environment:
                runs[process] = environment["PREFECT__FLOW_RUN_ID"]
    return runs

"""The process that hosts Prefect's worker. Like the server's, it ends when its input closes."""

import asyncio
import os
import shlex
import sys
import threading
import time
from typing import Any

from prefect.workers.process import ProcessJobConfiguration, ProcessWorker

SUBMITTING_SECONDS = 10


class _InstalledCode(ProcessJobConfiguration):
    """Without a command, Prefect starts two more interpreters for each run, to fetch its code."""

    def prepare_for_flow_run(self, *args: Any, **kwargs: Any) -> None:
        self.command = self.command or shlex.join([sys.executable, "-m", "prefect.engine"])
        super().prepare_for_flow_run(*args, **kwargs)


def main(pool: str) -> None:
    def end_with_parent() -> None:
        while os.read(sys.stdin.fileno(), 1):
            pass
        # A run that has been taken, and has no process yet, would stay Pending.
        ends_at = time.monotonic() + SUBMITTING_SECONDS
        while submitting and time.monotonic() < ends_at:
            time.sleep(0.05)
        os._exit(0)  # A graceful stop would wait for every run, however long it takes.

    worker = ProcessWorker(work_pool_name=pool)
    worker.job_configuration = _InstalledCode
    submitting = worker._submitting_flow_run_ids
    threading.Thread(target=end_with_parent, daemon=True).start()
    asyncio.run(worker.start())


if __name__ == "__main__":
    main(sys.argv[1])

"""The process that hosts Prefect's worker. Like the server's, it ends when its input closes."""

import asyncio
import os
import shlex
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from prefect.client.schemas.objects import FlowRun
from prefect.events.clients import get_events_subscriber
from prefect.events.filters import EventFilter
from prefect.workers.process import ProcessJobConfiguration, ProcessWorker

SUBMITTING_SECONDS = 10
IDLE_SECONDS = 7
"""Between an idle worker's polls. Each looks 10 s ahead, so scheduled runs still start on time."""
_ALERT_SECONDS = 2
_RUN_HOST = sys.executable, "-m", "corral_app.hosting.run_host"


class _InstalledCode(ProcessJobConfiguration):
    """Without a command, Prefect starts two more interpreters for each run, to fetch its code."""

    def prepare_for_flow_run(self, *args: Any, **kwargs: Any) -> None:
        self.command = self.command or shlex.join(_RUN_HOST)
        super().prepare_for_flow_run(*args, **kwargs)


class _Worker(ProcessWorker):
    """A poll costs the server much, so it polls quickly only after some run has changed state."""

    job_configuration = _InstalledCode

    def __init__(self, pool: str) -> None:
        super().__init__(work_pool_name=pool)
        self._stirred, self._is_listening, self._alert_until = asyncio.Event(), False, 0.0

    async def work(self) -> None:
        listening = asyncio.create_task(self._listen())
        try:
            await self.start()
        finally:
            listening.cancel()

    async def get_and_submit_flow_runs(self) -> list[FlowRun]:
        if self._is_listening and time.monotonic() > self._alert_until:
            self._stirred.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stirred.wait(), IDLE_SECONDS)
        return await super().get_and_submit_flow_runs()

    async def _listen(self) -> None:
        of_runs = EventFilter.model_validate({"event": {"prefix": ["prefect.flow-run."]}})
        while True:
            with suppress(Exception):  # While it hears nothing, it never waits.
                async with get_events_subscriber(of_runs, reconnection_attempts=0) as events:
                    self._is_listening = True
                    self._stir()
                    async for _ in events:
                        self._stir()
            self._is_listening = False
            await asyncio.sleep(IDLE_SECONDS)

    def _stir(self) -> None:
        """For more than one poll, since an event can come before its change is committed."""
        self._alert_until = time.monotonic() + _ALERT_SECONDS
        self._stirred.set()


def main(pool: str) -> None:
    def end_with_parent() -> None:
        while os.read(sys.stdin.fileno(), 1):
            pass
        # A run that has been taken, and has no process yet, would stay Pending.
        ends_at = time.monotonic() + SUBMITTING_SECONDS
        while submitting and time.monotonic() < ends_at:
            time.sleep(0.05)
        os._exit(0)  # A graceful stop would wait for every run, however long it takes.

    worker = _Worker(pool)
    submitting = worker._submitting_flow_run_ids
    threading.Thread(target=end_with_parent, daemon=True).start()
    asyncio.run(worker.work())


if __name__ == "__main__":
    main(sys.argv[1])

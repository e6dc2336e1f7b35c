"""The process that hosts Prefect's worker. Like the server's, it ends when its input closes."""

import asyncio
import os
import sys
import threading

from prefect.workers.process import ProcessWorker


def main(pool: str) -> None:
    def end_with_parent() -> None:
        while os.read(sys.stdin.fileno(), 1):
            pass
        os._exit(0)  # A graceful stop would wait for every run, however long it takes.

    threading.Thread(target=end_with_parent, daemon=True).start()
    asyncio.run(ProcessWorker(work_pool_name=pool).start())


if __name__ == "__main__":
    main(sys.argv[1])

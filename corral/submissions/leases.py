"""Locks that work across machines and end when their holder dies."""

import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

import psutil
import sqlalchemy as sa

from corral.clock import Deadline
from corral.errors import TransientError
from corral.submissions.database import Database
from corral.submissions.schema import leases, now

TERM_SECONDS = 90
RENEWALS_PER_TERM = 6

Holder = Literal["none", "alive", "dead", "silent"]
"""`dead` is certain. `silent` is a holder on another machine, or frozen, whose term ran out."""


class Leases:
    def __init__(self, database: Database, term_seconds: float = TERM_SECONDS) -> None:
        self._database = database
        self._term = timedelta(seconds=term_seconds)

    @contextmanager
    def hold(
        self,
        name: str,
        deadline: Deadline,
        waiting_for: str,
        on_renewal: Callable[[], None] = lambda: None,
    ) -> Iterator[Deadline]:
        """Wait for the lease and keep it. The deadline that it yields raises if it is lost."""
        token = secrets.token_hex(8)
        mine = (leases.c.name == name, leases.c.token == token)
        released, lost = threading.Event(), threading.Event()

        def renew() -> None:
            while not released.wait(self._term.total_seconds() / RENEWALS_PER_TERM):
                with suppress(TransientError):
                    with self._database.writing() as connection:
                        renewal = leases.update().where(*mine).values(expires_at=now() + self._term)
                        if not connection.execute(renewal).rowcount:
                            return lost.set()
                    on_renewal()
            return None

        def require_held() -> None:
            if lost.is_set():
                raise TransientError("This process was silent for so long that another took over.")

        try:
            while not self._take(name, token):
                deadline.sleep(0.5, waiting_for)
            on_renewal()
            threading.Thread(target=renew, name=f"lease {name}", daemon=True).start()
            yield deadline.guarded_by(require_held)
        finally:
            released.set()
            with suppress(TransientError), self._database.writing() as connection:
                connection.execute(leases.delete().where(*mine))

    def holder(self, name: str) -> Holder:
        with self._database.reading() as connection:
            return _holder(connection, name)

    def _take(self, name: str, token: str) -> bool:
        with self._database.writing() as connection:
            if _holder(connection, name) == "alive":
                return False
            connection.execute(leases.delete().where(leases.c.name == name))
            process = {"machine": _machine(), "pid": os.getpid(), "born": _born(os.getpid())}
            connection.execute(
                leases.insert().values(
                    name=name, token=token, process=process, expires_at=now() + self._term
                )
            )
        return True


def _holder(connection: sa.Connection, name: str) -> Holder:
    lease = connection.execute(leases.select().where(leases.c.name == name)).first()
    if lease is None:
        return "none"
    if _is_gone(lease.process):
        return "dead"
    return "alive" if lease.expires_at > now() else "silent"


def _is_gone(process: dict[str, Any]) -> bool:
    if process["machine"] != _machine():
        return False
    born = _born(process["pid"])
    return born is None or abs(born - process["born"]) > 1  # The id may have been reused.


def _born(pid: int) -> float | None:
    """Seconds from boot to the process's start, which setting the clock does not change."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return process.create_time() - psutil.boot_time()
    except psutil.NoSuchProcess:
        return None


def _machine() -> str:
    """The scope within which process ids mean the same. Containers can share a host name."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.exists() else ''}"

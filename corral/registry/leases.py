"""Locks that work across machines and end when their holder dies."""

import math
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

import psutil
import sqlalchemy as sa

from corral.basics.clock import Deadline
from corral.basics.errors import TransientError
from corral.basics.remedies import Command, Remedy
from corral.registry.database import Database, fenced_by
from corral.registry.schema import leases, now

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
        """Wait for the lease and keep it.

        Once it is lost, or a term has passed without a renewal, the deadline that this yields
        raises, and so does every write to the registry, until the block ends.
        """
        mine = {"name": name, "token": secrets.token_hex(8)}
        term_seconds, released = self._term.total_seconds(), threading.Event()
        held_until = -math.inf

        def require_held(connection: sa.Connection | None = None) -> None:
            nonlocal held_until
            if connection and not connection.execute(leases.select().filter_by(**mine)).first():
                held_until = -math.inf
            if time.monotonic() >= held_until:
                raise TransientError(
                    f"This process lost its lease ({name}), and has left the work to others.",
                    Remedy(
                        "Check the registry's database. ",
                        Command("reconcile"),
                        " takes up what is left.",
                    ),
                )

        def renew() -> None:
            nonlocal held_until
            while not released.wait(term_seconds / RENEWALS_PER_TERM):
                asked_at, renewal = time.monotonic(), {"expires_at": now() + self._term}
                with suppress(TransientError):
                    with self._database.writing() as connection:
                        require_held(connection)
                        connection.execute(leases.update().filter_by(**mine), renewal)
                    held_until = asked_at + term_seconds
                    on_renewal()

        try:
            while not self._take(**mine):
                deadline.sleep(0.5, waiting_for)
            held_until = time.monotonic() + term_seconds
            on_renewal()
            threading.Thread(target=renew, name=f"lease {name}", daemon=True).start()
            with fenced_by(require_held):
                yield deadline.guarded_by(lambda: None if released.is_set() else require_held())
        finally:
            released.set()
            with suppress(TransientError), self._database.writing(fenced=False) as connection:
                connection.execute(leases.delete().filter_by(**mine))

    def holder(self, name: str) -> Holder:
        with self._database.reading() as connection:
            return _holder(connection, name)

    def is_any_held(self, prefix: str) -> bool:
        """For leases that are taken under a new name each time, so the dead ones are dropped."""
        named = leases.c.name.startswith(prefix, autoescape=True)
        with self._database.writing() as connection:
            names = connection.scalars(sa.select(leases.c.name).where(named)).all()
            ended = [name for name in names if _holder(connection, name) != "alive"]
            connection.execute(leases.delete().where(leases.c.name.in_(ended)))
        return len(ended) < len(names)

    def release_for(self, pids: Set[int]) -> None:
        """For processes that this one has killed, whose successors need not wait out a term."""
        with self._database.writing() as connection:
            for lease in connection.execute(leases.select()).all():
                if lease.process["pid"] in pids and is_gone(lease.process):
                    connection.execute(leases.delete().filter_by(name=lease.name))

    def _take(self, name: str, token: str) -> bool:
        with self._database.writing() as connection:
            if _holder(connection, name) == "alive":
                return False
            connection.execute(leases.delete().where(leases.c.name == name))
            lease = name, token, this_process(), now() + self._term
            connection.execute(leases.insert().values(lease))
        return True


def live_names(connection: sa.Connection, prefix: str) -> list[str]:
    query = leases.select().where(leases.c.name.startswith(prefix), leases.c.expires_at > now())
    return [lease.name for lease in connection.execute(query) if not is_gone(lease.process)]


def _holder(connection: sa.Connection, name: str) -> Holder:
    lease = connection.execute(leases.select().where(leases.c.name == name)).first()
    if lease is None:
        return "none"
    if is_gone(lease.process):
        return "dead"
    return "alive" if lease.expires_at > now() else "silent"


def this_process() -> dict[str, Any]:
    return {"machine": _machine(), "pid": os.getpid(), "born": _born(os.getpid())}


def is_gone(process: dict[str, Any]) -> bool:
    """Whether it is certain that the process has ended, which only its own machine can tell."""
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

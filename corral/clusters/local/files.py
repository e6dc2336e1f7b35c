"""A model server's log and its private folder."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import IO

from corral.basics.errors import RefusedError
from corral.basics.home import home
from corral.spec.plan import AttemptRef

SOCKET = "sock"
MAX_LOG_BYTES = 16 * 2**20
_LONGEST_SOCKET_PATH = 107
_TAIL_BYTES = 256 * 1024


def folder_of(owner: AttemptRef, slot: int) -> Path:
    """Its name is short, since a socket's path must be."""
    return home() / "run" / f"{_short_name(owner)}-{slot}"


def require_room_for_socket(owner: AttemptRef) -> None:
    if (excess := len(os.fsencode(folder_of(owner, 99) / SOCKET)) - _LONGEST_SOCKET_PATH) > 0:
        raise RefusedError(
            f"The path {home()} is {excess} characters too long to hold the engine's socket.",
            "Set CORRAL_HOME to a shorter one. A link to this folder will do.",
        )


def fresh_folder(owner: AttemptRef, slot: int) -> Path:
    """An empty one that only this user can enter."""
    folder = folder_of(owner, slot)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700, parents=True)
    return folder


def open_log(owner: AttemptRef, slot: int) -> IO[bytes]:
    """An empty one. The last start's is kept beside it."""
    path = log_of(owner, slot)
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):
        path.replace(_earlier(path))
    return open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))


def log_of(owner: AttemptRef, slot: int = 0) -> Path:
    return home() / "servers" / f"{_log_name(owner)}{f'.{slot}' if slot else ''}.log"


def last_lines(owner: AttemptRef, slot: int | None = None) -> list[str]:
    """Of one replica, or else of the one that wrote last."""
    try:
        logs = [log_of(owner, slot)] if slot is not None else _logs(owner, "log")
        with max(logs, key=lambda path: path.stat().st_mtime).open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return log.read().decode(errors="replace").splitlines()
    except (OSError, ValueError):
        return []


def rotate_logs() -> None:
    """Copy and truncate each long log, as logrotate does, since its server keeps it open."""
    for path in (home() / "servers").glob("*.log"):
        with suppress(OSError):
            if path.stat().st_blocks * 512 > MAX_LOG_BYTES:
                with path.open("r+b") as log:
                    log.seek(-MAX_LOG_BYTES, os.SEEK_END)
                    _earlier(path).touch(0o600)
                    _earlier(path).write_bytes(log.read())
                    log.truncate(0)


def remove_all(owner: AttemptRef) -> None:
    for path in _logs(owner, "*"):
        path.unlink(missing_ok=True)
    for folder in (home() / "run").glob(f"{_short_name(owner)}-*"):
        shutil.rmtree(folder, ignore_errors=True)


def _logs(owner: AttemptRef, ending: str) -> list[Path]:
    return [
        it for it in (home() / "servers").glob(f"{_log_name(owner)}.*") if it.match(f"*{ending}")
    ]


def _log_name(owner: AttemptRef) -> str:
    return f"{owner.submission_id}-{owner.attempt}"


def _earlier(path: Path) -> Path:
    return path.with_suffix(".log.1")


def _short_name(owner: AttemptRef) -> str:
    return hashlib.sha256(f"{owner.installation} {_log_name(owner)}".encode()).hexdigest()[:8]

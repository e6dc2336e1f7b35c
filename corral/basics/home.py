"""Where Corral keeps its local state."""

import os
import shutil
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("CORRAL_HOME") or "~/.corral").expanduser().absolute()


def make_home() -> Path:
    """For its owner alone. A folder that someone else made for it keeps the mode they chose."""
    home().mkdir(mode=0o700, parents=True, exist_ok=True)
    if "CORRAL_HOME" not in os.environ and home().stat().st_mode & 0o077:
        home().chmod(0o700)
    return home()


def default_store() -> Path:
    return (home() / "store").resolve()


def is_nearly_full() -> bool:
    """Whether the disk is too full for a Prefect server that keeps its database here."""
    return home().exists() and shutil.disk_usage(home()).free < 64 * 2**20

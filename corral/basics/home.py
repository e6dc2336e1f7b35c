"""Where Corral keeps its local state."""

import os
import shutil
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("CORRAL_HOME") or "~/.corral").expanduser().absolute()


def default_store() -> Path:
    return (home() / "store").resolve()


def is_nearly_full() -> bool:
    """Whether the disk is too full for a Prefect server that keeps its database here."""
    return home().exists() and shutil.disk_usage(home()).free < 64 * 2**20

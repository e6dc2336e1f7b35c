"""Where Corral keeps its local state."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("CORRAL_HOME") or "~/.corral").expanduser().absolute()


def default_store() -> Path:
    return (home() / "store").resolve()

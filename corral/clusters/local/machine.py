"""Telling this machine from others that share the registry."""

import hashlib
import os
import socket
from functools import cache
from pathlib import Path

_MACHINE_ID = Path("/etc/machine-id")


@cache
def this_machine() -> str:
    """It outlasts a reboot, and differs by user, who cannot see another's processes."""
    name = (_MACHINE_ID.exists() and _MACHINE_ID.read_text().strip()) or socket.gethostname()
    return hashlib.sha256(f"corral {name} {os.getuid()}".encode()).hexdigest()[:16]

"""Whether this machine's disk has room for a model."""

import shutil
from pathlib import Path

from corral.basics.errors import RefusedError
from corral.engines.hardware_needs import HardwareNeeds, gib
from corral.spec.plan import Fit


def free_disk_bytes(folder: Path) -> int:
    """The folder need not exist yet."""
    return shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free


def fit_disk(fit: Fit, needs: HardwareNeeds, free_bytes: int) -> Fit:
    """Add the disk to the engine's arithmetic, or refuse."""
    disk_bytes = 0 if needs.is_stored else needs.stored_bytes + needs.scratch_bytes
    if disk_bytes > free_bytes:
        raise RefusedError(
            f"The model needs {gib(disk_bytes)} GiB of disk, and {gib(free_bytes)} GiB are free.",
            "Tear down models that you no longer need, or move CORRAL_HOME or the store to a "
            "larger disk.",
        )
    line = f"Disk: {gib(disk_bytes)} GiB more, of {gib(free_bytes)} free."
    return fit.replace(arithmetic=(fit.arithmetic[0], line, *fit.arithmetic[1:]))

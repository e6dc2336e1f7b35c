"""Disk space for merging and quantizing. The next process removes what a killed one leaves."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from corral.basics.home import home
from corral.weights.stored import StoredSet
from corral.weights.stores.folder import FolderStore


@contextmanager
def scratch_folder(bytes_needed: int) -> Iterator[Path]:
    root = home() / "scratch"
    sweep_scratch()
    FolderStore(root).prepare(bytes_needed)
    with ExitStack() as stack:
        with _locked(root):  # Or a sweep could find our folder before we have locked it.
            folder = Path(tempfile.mkdtemp(dir=root))
            stack.enter_context(_locked(folder))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


@contextmanager
def scratch_set(stored: StoredSet, bytes_needed: int) -> Iterator[StoredSet]:
    """For what `stored` is made from. It keeps the store's keys, which a source may need."""
    with scratch_folder(bytes_needed) as folder:
        settings = stored.settings.model_copy(update={"url": str(folder)})
        yield StoredSet(settings, "original", stored.digest)


def sweep_scratch() -> None:
    """A lock ends with its process, so a folder that nobody has locked is abandoned."""
    root = home() / "scratch"
    with suppress(OSError), _locked(root):
        for folder in root.iterdir():
            with suppress(OSError), _locked(folder, fcntl.LOCK_NB):
                shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)

"""Real servers and peers for tests and benchmarks, installed from conda-forge on first use."""

import asyncio
import os
import socket
import time
from pathlib import Path

import rattler
from filelock import FileLock

ROOT = Path(__file__).parents[1]
FOLDER = Path(os.environ.get("CORRAL_TEST_PROGRAMS") or ROOT / ".programs")


def program(name, package):
    """The path of `name`, from a conda-forge `package` such as "etcd" or "postgresql=17"."""
    prefix = FOLDER / package.replace("=", "-")
    FOLDER.mkdir(exist_ok=True)
    with FileLock(FOLDER / f"{prefix.name}.lock"):
        if not (prefix / ".installed").exists():
            asyncio.run(_install(package, prefix))
            (prefix / ".installed").touch()
    return prefix / "bin" / name


def install_again(prefix, target):
    """A copy would not do, since a package's files name the folder that it was installed in."""
    records = [rattler.PrefixRecord.from_path(path) for path in prefix.glob("conda-meta/*.json")]
    asyncio.run(rattler.install(records, target_prefix=target, show_progress=False))


async def _install(package, prefix):
    virtual_packages = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [package], virtual_packages=virtual_packages)
    await rattler.install(records, target_prefix=prefix, show_progress=False)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=300, pause_seconds=0.1):
    """The first true value of `condition()`. The limit only ends a test that would hang."""
    ends_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < ends_at, f"still waiting after {seconds} s"
        time.sleep(pause_seconds)
    return value

"""Which vLLM is installed on this machine, and whether Corral can run it."""

import logging
import re
import subprocess
from functools import cache

from corral.basics.errors import PermanentError, RefusedError
from corral.engines.support import read_lists

OLDEST = 0, 32
"""The oldest that Corral has been tested with. The newest is that of support.json."""
_ANSWER_SECONDS = 240  # It imports torch first.

log = logging.getLogger(__name__)


@cache
def require_version(command: tuple[str, ...]) -> str:
    """Its version. One that is too old is refused, and one that is untested is warned of."""
    version, newest = _ask(command), read_lists(__package__)["version"]
    tested = f"Corral has been tested with {OLDEST[0]}.{OLDEST[1]} to {newest}"
    if _series(version) < OLDEST:
        raise RefusedError(
            f"vLLM {version} is too old: {tested}.",
            f"Install vLLM {newest}, or name another in local.vllm_command.",
        )
    if _series(version) > _series(newest):
        log.warning("vLLM %s is untested, and may refuse Corral's arguments. %s.", version, tested)
    return version


def _ask(command: tuple[str, ...]) -> str:
    remedy = "Mend its installation, or set local.engine to transformers."
    try:
        answer = subprocess.run(
            [*command, "--version"], capture_output=True, errors="replace", timeout=_ANSWER_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PermanentError(f"vLLM cannot be run: {error}.", remedy) from error
    versions = re.findall(r"(?m)^\d+\.\d+\S*$", answer.stdout)  # It may log before it answers.
    if answer.returncode or not versions:
        last_lines = (answer.stdout + answer.stderr).splitlines()[-10:]
        raise PermanentError(f"`{' '.join(command)} --version` failed.", remedy, last_lines)
    return str(versions[-1])


def _series(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))

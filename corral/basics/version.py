"""Corral's version, and the check that a pod runs the same one as the process that made it."""

import logging
import re

from corral.basics.errors import PermanentError

VERSION = "0.2.0"
_OPTION = "--expect-version="
EXPECT_THIS_VERSION = _OPTION + VERSION
"""For a pod's arguments. An image from before this option refuses it, and so shows its age."""

log = logging.getLogger(__name__)


def check_version(arguments: list[str]) -> list[str]:
    """Raise if the arguments expect another version; otherwise return the rest of them.

    A newer `fetch` or `fetch-adapters` only warns: a server that outlives an upgrade may pull its
    tag anew.
    """
    stated = [each for each in arguments if each.startswith(_OPTION)]
    if stated and (expected := stated[0].removeprefix(_OPTION)) != VERSION:
        error = wrong_image(f"Corral {VERSION}", expected)
        if not arguments[0].startswith("fetch") or _numbers(VERSION) < _numbers(expected):
            raise error
        log.warning("%s", error.message)
    return [each for each in arguments if each not in stated]


def wrong_image(found: str, expected: str) -> PermanentError:
    return PermanentError(
        f"The pod's image holds {found}, but Corral {expected} made the pod.",
        f"Build and push the image of Corral {expected} under a new tag, and set kserve.image "
        "to it.",
    )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]

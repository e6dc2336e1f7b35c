"""Bringing what operators have saved in the blocks into force."""

import logging
from collections.abc import Iterable

from blocks.saved import saved_cluster
from corral.basics.errors import CorralError
from corral.registry.registry import Registry

log = logging.getLogger("corral.flows")


def follow_saved(registry: Registry, names: Iterable[str]) -> dict[str, str]:
    """What is wrong with each cluster that cannot be read. Its last good settings stand."""
    problems = {}
    for name in names:
        try:
            if settings := saved_cluster(name):
                registry.clusters.note_saved(settings)
        except CorralError as error:
            problems[name] = " ".join([error.message, *error.details])
            log.warning("%s", problems[name])
    return problems

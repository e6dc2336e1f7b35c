"""Bringing what operators have saved in the blocks into force."""

from collections.abc import Iterable

from blocks.saved import cluster_names, saved_cluster
from corral.basics.errors import CorralError, RefusedError
from corral.registry.attempt import Attempt, SettingsSnapshot
from corral.registry.registry import Registry
from tasks.runtime.events import announce_invalid
from tasks.runtime.logs import log


def cluster_now(registry: Registry, attempt: Attempt) -> SettingsSnapshot:
    """As it is saved, or else as its latest file had it."""
    return _follow(registry, attempt.cluster_name) or attempt.current_settings


def follow_saved(registry: Registry, names: Iterable[str]) -> dict[str, str]:
    """What is wrong with each cluster that cannot be read. Its last good settings stand."""
    problems = {}
    for name in names:
        try:
            _follow(registry, name)
        except CorralError as error:
            problems[name] = " ".join([error.message, *error.details])
            log.warning("%s", problems[name])
            is_invalid = isinstance(error, RefusedError)
            if is_invalid and (news := registry.clusters.note_invalid(name, problems[name])):
                announce_invalid(news)
    return problems


def follow_all_saved(registry: Registry) -> dict[str, str]:
    """Also those that have no model yet, and those whose invalid blocks have been deleted."""
    invalid = (each.cluster for each in registry.clusters.problems())
    return follow_saved(registry, sorted({*cluster_names(), *invalid}))


def _follow(registry: Registry, name: str) -> SettingsSnapshot | None:
    if settings := saved_cluster(name):
        return registry.clusters.note_saved(settings)
    registry.clusters.note_unsaved(name)
    return None

"""From a watched commit to a canary."""

from corral.basics.errors import noting
from corral.registry.registry import Registry
from corral.routing.candidates import due, strike_off
from tasks.runtime.launch import launch
from tasks.runtime.logs import log


def trigger_canaries(registry: Registry) -> None:
    """Each evaluation ends with this, and `watch` repeats it for those that had to wait."""
    problems: list[str] = []
    for route, name in due(registry).items():
        with noting(problems, f"The canary {name} has not begun."):
            attempt, reason = registry.attempt(name), "a new commit on a watched branch"
            launch("canary/canary", attempt, once=True, route=route, actor="watch", reason=reason)
            strike_off(registry, name, route)
            log.info("%s is queued as a canary on %s.", name, route)
    for problem in problems:
        log.warning("%s", problem)

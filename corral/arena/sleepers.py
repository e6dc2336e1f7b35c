"""Battles among models of which some sleep."""

from collections.abc import Collection, Mapping

_NOT_UP = "asleep", "wanted", "starting"


def ready_to_battle(battles: Mapping[str, int], states: Mapping[str, str | None]) -> dict[str, int]:
    """Those that are awake. If they are too few, sleepers make them up to two."""
    awake = {model: count for model, count in battles.items() if states[model] not in _NOT_UP}
    others = sorted(
        battles.keys() - awake.keys(), key=lambda it: (states[it] == "asleep", battles[it], it)
    )
    return awake | {model: battles[model] for model in others[: max(0, 2 - len(awake))]}


def next_to_wake(
    battles: Mapping[str, int], states: Mapping[str, str | None], needy: Collection[str]
) -> str | None:
    """The sleeper that needs battles most. While two that are up need them, it would only take
    the room of one of those."""
    sleepers = [model for model in needy if states[model] == "asleep"]
    if len(needy) - len(sleepers) >= 2:
        return None
    return min(sleepers, key=lambda model: (battles[model], model), default=None)

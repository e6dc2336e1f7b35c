"""Commands that say who may use a model."""

from collections.abc import Sequence

from corral.registry.registry import Registry
from corral.registry.visibility import Visibility
from corral.spec.ids import as_id
from corral_app.commands.options import Ids, Json
from corral_app.running import actor
from corral_app.terminal import print_result


def publish(*ids: Ids, json: Json = False, registry: Registry) -> None:
    """Open private models to apps, battles and the leaderboard."""
    _set(registry, ids, "public", json)


def unpublish(*ids: Ids, json: Json = False, registry: Registry) -> None:
    """Keep models to their developers and the operators, except while they are on a route."""
    _set(registry, ids, "private", json)


def _set(registry: Registry, ids: Sequence[str], visibility: Visibility, json: bool) -> None:
    names = [registry.record(as_id(each)).submission_id for each in ids]  # All are known, or none.
    records = [registry.set_visibility(name, visibility, actor()) for name in names]
    lines = (f"{name} is {visibility}." for name in names)
    print_result(json, records[0] if len(ids) == 1 else records, *lines)

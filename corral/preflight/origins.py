"""Quick questions about a submission's sources, asked outside any stage."""

from contextlib import suppress
from functools import partial

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, OutOfBoundsError
from corral.basics.threads import in_parallel
from corral.checkpoints.adapter_config import Adapter
from corral.checkpoints.contents import base_of, is_adapter
from corral.preflight.planning import as_served
from corral.sources.factory import Sources
from corral.sources.stamps import changed
from corral.spec.plan import Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.submission import Submission
from corral.spec.weight_sets import WeightSet

_PATIENCE_SECONDS = 10


def require_within_bounds(submission: Submission, settings: ClusterSettings) -> None:
    """As far as this machine can tell without a request. Preflight has the last word."""
    sources = Sources.of(settings, confined=True)
    repos = submission.model_repo, submission.base_model_repo, submission.amd_model_repo
    for repo in filter(None, repos):
        try:
            if not sources.open(repo).is_local:
                continue
            source = sources.pin(repo, "main")
            if is_adapter(source, submission):
                sources.open(base_of(Adapter(source), submission)[0])
        except OutOfBoundsError:
            raise
        except CorralError:  # The workers may have a folder that this machine lacks.
            continue


def moves_since(plan: Plan, submission: Submission, settings: ClusterSettings) -> list[str]:
    """How the model that `submission` names, or its base, differs from the one that was planned."""
    now, before = as_served(submission, settings), as_served(plan.submission, settings)
    weights, moves = plan.weights, []
    if (now.model_repo, now.model_revision) != (weights.repo, before.model_revision):
        return []  # Another model was asked for.
    sources = Sources.of(settings, Deadline(_PATIENCE_SECONDS), confined=submission.confined)
    sources.timeout_seconds = _PATIENCE_SECONDS
    with suppress(CorralError):  # Preflight reports it.
        source = sources.pin(now.model_repo, now.model_revision)
        moves += _move(now.model_revision, weights.commit, source.snapshot.commit)
        if weights.merge and is_adapter(source, now):
            base = sources.pin(*base_of(Adapter(source), now))
            moves += _move("its base", weights.merge.base_commit, base.snapshot.commit)
    return moves


def require_still_there(weights: WeightSet, settings: ClusterSettings) -> None:
    """Raise unless the sources would give these very files again.

    It reads a byte of each, since a repository can list what it has deleted or gated.
    """
    sources = Sources.of(settings, Deadline(_PATIENCE_SECONDS))
    sources.timeout_seconds = _PATIENCE_SECONDS
    for origin in weights.origins:
        source = sources.pin(origin.repo, origin.commit)
        if not set(origin.files) <= set(source.snapshot.files):
            raise changed(origin.repo)
        list(in_parallel(partial(source.read, length=1), [file.name for file in origin.files]))


def _move(what: str, old: str, new: str) -> list[str]:
    return [f"{what} has moved from {old[:10]} to {new[:10]}"] if old != new else []

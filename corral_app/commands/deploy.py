"""Commands that end with a model being served."""

from typing import Annotated

from cyclopts import Parameter

from corral.basics.documents import names_a_file
from corral.registry.attempt import SettingsSnapshot
from corral.registry.registry import Registry
from corral.sources.factory import Sources
from corral.spec.changes import changed, nested, parse_change
from corral.spec.submission import Quantization, read_submission
from corral_app.commands.options import Base, Cluster, Id, Json, Model
from corral_app.hosting.prefect_server import connect
from corral_app.running import actor, resolve_cluster, run_deploy, with_secrets


def deploy(
    model: Model,
    /,
    *,
    cluster: Cluster = "local",
    quantization: Quantization | None = None,
    revision: str | None = None,
    base: Base = None,
    gpus: int | None = None,
    developer: str | None = None,
    dedicated: bool = False,
    json: Json = False,
    registry: Registry,
) -> int:
    """Take a model through every stage, and wait for its evaluation.

    Args:
        quantization: Quantize the weights while they are staged.
        revision: A branch, tag or commit, if not main.
        gpus: GPUs for each replica, if not the fewest that fit.
        developer: Whose submission this is.
        dedicated: Give it a server of its own, even if one has the same weights.
    """
    submission = read_submission(
        model,
        quantization=quantization,
        model_revision=revision,
        base_model_repo=base,
        gpus=gpus,
        developer_uid=developer,
        dedicated=dedicated or None,
    )
    snapshot = _snapshot(cluster)
    # A misspelt name is refused at once, and leaves no record.
    Sources.of(with_secrets(snapshot)).pin(submission.model_repo, submission.model_revision)
    connect()
    from flows import actions

    owner = actions.submit(registry, submission, snapshot, actor())
    return run_deploy(registry, owner, json=json)


def resubmit(
    submission_id: Id,
    /,
    *,
    changes: Annotated[list[str] | None, Parameter(name="--set")] = None,
    cluster: str | None = None,
    keep_commit: bool = False,
    json: Json = False,
    registry: Registry,
) -> int:
    """Submit a model again under a new id, with the same settings or changed ones.

    Args:
        changes: A setting to change, as in `--set generation_params.temperature=0.7`. Repeatable.
        cluster: Another saved cluster, or a cluster file.
        keep_commit: Serve the original's commit, even if its branch has moved since.
    """
    asked = nested(map(parse_change, changes or ()))
    changed(registry.attempt(submission_id).submission, asked)  # Refuse before Prefect starts.
    snapshot = _snapshot(cluster) if cluster else None
    connect()
    from flows import actions

    owner = actions.resubmit(
        registry, submission_id, asked, snapshot, actor(), keep_commit=keep_commit
    )
    return run_deploy(registry, owner, json=json)


def redeploy(submission_id: Id, /, *, json: Json = False, registry: Registry) -> int:
    """Serve an inactive model again, from the weights that it kept."""
    registry.attempt(submission_id)  # Refuse an unknown id before Prefect starts.
    connect()
    from flows import actions

    return run_deploy(registry, actions.redeploy(registry, submission_id, actor()), json=json)


def _snapshot(cluster: str) -> SettingsSnapshot:
    return SettingsSnapshot.of(resolve_cluster(cluster), from_blocks=not names_a_file(cluster))

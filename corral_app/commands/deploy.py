"""Commands that end with a model being served."""

from typing import Annotated

from cyclopts import Parameter

from corral.basics.errors import RefusedError
from corral.registry.registry import Registry
from corral.routing.service import RouteService
from corral.sources.factory import Sources
from corral.spec.changes import changed, nested, parse_change, parse_sweep
from corral.spec.settings.routes import require_route_name
from corral_app.commands.model_options import AS_IT_IS, Model, ModelOptions
from corral_app.commands.options import Cluster, Id, Json
from corral_app.hosting.prefect_server import connect, known_url
from corral_app.running import actor, conclude, deploy_and_conclude, snapshot_for, with_secrets
from corral_app.sweeps import run_sweep

Changes = Annotated[
    list[str] | None,
    Parameter(name="--set", help="A setting to change, as in `--set temperature=0.7`. Repeatable."),
]


def deploy(
    model: Model,
    /,
    *,
    cluster: Cluster = "local",
    options: ModelOptions = AS_IT_IS,
    gpus: int | None = None,
    developer: str | None = None,
    dedicated: bool = False,
    route: str | None = None,
    changes: Changes = None,
    sweep: list[str] | None = None,
    no_wait: bool = False,
    json: Json = False,
    registry: Registry,
) -> int:
    """Take a model through every stage, and wait for its evaluation.

    Args:
        gpus: GPUs for each replica, if not the fewest that fit.
        developer: Whose submission this is.
        dedicated: Give it a server of its own, even if one has the same weights.
        route: A new route to give it, as the name that apps ask for.
        sweep: Deploy a variant for each value, as in `--sweep temperature=0.7,1`. Repeatable.
        no_wait: Leave it to the worker of `corral up` or `corral worker`, and end at once.
    """
    more = {"gpus": gpus, "developer_uid": developer, "dedicated": dedicated or None}
    submission = options.submission(model, **more)
    fixed, combinations = list(map(parse_change, changes or ())), parse_sweep(sweep or ())
    variants = [
        changed(submission, nested([*fixed, *each]), "The submission") for each in combinations
    ]
    if route is not None:
        _require_new_route(registry, route, is_awaited=not (sweep or no_wait))
    snapshot = snapshot_for(cluster)
    # A misspelt name is refused at once, and leaves no record.
    for repo, wanted in {(each.model_repo, each.model_revision) for each in variants}:
        Sources.of(with_secrets(snapshot)).pin(repo, wanted)
    if no_wait and not known_url():
        raise RefusedError(
            "With --no-wait a worker deploys the model, and none is known.",
            "Start `corral up`, or set PREFECT_API_URL; or leave out --no-wait.",
        )
    connect()
    from flows import actions

    owners = [actions.submit(registry, each, snapshot, actor()) for each in variants]
    if sweep:
        return run_sweep(registry, dict(zip(owners, combinations, strict=True)), no_wait, json)
    if no_wait:
        actions.queue_deploy(registry, owners[0])
        return conclude(registry.record(owners[0].submission_id), None, json=json)
    return deploy_and_conclude(registry, owners[0], json=json, route=route)


def _require_new_route(registry: Registry, route: str, *, is_awaited: bool) -> None:
    require_route_name(route)
    remedy = f"Leave out --route, and afterwards run `corral promote ID --to {route}`."
    if not is_awaited:
        raise RefusedError("--route does not go with --sweep or --no-wait.", remedy)
    if (found := RouteService(registry).routes().get(route)) and found.stable:
        raise RefusedError(f"The route {route} has {found.stable}, which must be beaten.", remedy)


def resubmit(
    submission_id: Id,
    /,
    *,
    changes: Changes = None,
    cluster: str | None = None,
    keep_commit: bool = False,
    json: Json = False,
    registry: Registry,
) -> int:
    """Submit a model again under a new id, with the same settings or changed ones.

    Args:
        cluster: Another saved cluster, or a cluster file.
        keep_commit: Serve the original's commit, even if its branch has moved since.
    """
    asked = nested(map(parse_change, changes or ()))
    changed(registry.attempt(submission_id).submission, asked)  # Refuse before Prefect starts.
    snapshot = snapshot_for(cluster) if cluster else None
    connect()
    from flows import actions

    owner = actions.resubmit(
        registry, submission_id, asked, snapshot, actor(), keep_commit=keep_commit
    )
    return deploy_and_conclude(registry, owner, json=json)


def redeploy(submission_id: Id, /, *, json: Json = False, registry: Registry) -> int:
    """Serve an inactive model again, from the weights that it kept."""
    registry.attempt(submission_id)  # Refuse an unknown id before Prefect starts.
    connect()
    from flows import actions

    owner = actions.redeploy(registry, submission_id, actor())
    return deploy_and_conclude(registry, owner, json=json)

"""Deploying each new commit of the repositories that operators list."""

from prefect import flow

from blocks.saved import cluster_names, load_cluster
from corral.basics.errors import ConflictError, CorralError, PermanentError
from corral.registry.attempt import SettingsSnapshot
from corral.registry.registry import Registry
from corral.sources.hub import Hub
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.submission import Submission
from flows import actions
from tasks.runtime.logs import log
from tasks.runtime.run import open_flow


@flow(name="watch", flow_run_name="watch")
def watch() -> None:
    """Deploy, once, the newest commit of each repository in the `watch` list of a policy."""
    problems = []
    with open_flow() as registry:
        for name in cluster_names():
            try:
                problems += _watch_cluster(registry, load_cluster(name))
            except CorralError as error:
                problems.append(error.message)
    if problems:
        raise PermanentError("Some repositories could not be checked:", details=problems)


def _watch_cluster(registry: Registry, settings: ClusterSettings) -> list[str]:
    problems = []
    for watched in settings.policy.watch:
        try:
            commit = Hub(settings.hub).pin(watched.model_repo, watched.model_revision).commit
            submit_commit(registry, settings, watched, commit, "watch")
        except CorralError as error:  # One broken entry must not hold up the rest.
            problems.append(error.message)
    return problems


def submit_commit(
    registry: Registry, settings: ClusterSettings, watched: Submission, commit: str, actor: str
) -> str | None:
    """The schedule and the Hub's webhook share the key, so a commit that both see deploys once."""
    try:
        owner = actions.submit(
            registry,
            watched.model_copy(update={"model_revision": commit}),
            SettingsSnapshot.of(settings, from_blocks=True),
            actor,
            f"new commit on {watched.model_revision}",
            key=f"watch {settings.name} {watched.model_repo.lower()} {commit}",
        )
    except ConflictError:  # It was submitted before an operator edited the entry.
        return None
    actions.queue_deploy(registry, owner, will_be_repeated=True)
    log.info("%s at %s is %s.", watched.model_repo, commit[:10], owner.submission_id)
    return owner.submission_id

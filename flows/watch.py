"""Deploying each new commit of the repositories that operators list."""

from prefect import flow

from blocks.saved import cluster_names, load_cluster
from corral.basics.errors import ConflictError, PermanentError, noting
from corral.registry.attempt import SettingsSnapshot
from corral.registry.registry import Registry
from corral.routing.candidates import nominate
from corral.sources.factory import Sources
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.policy import WatchEntry
from corral.spec.submission import Submission
from flows import actions
from tasks.runtime.logs import log
from tasks.runtime.run import open_flow
from tasks.trigger_canaries import trigger_canaries


@flow(name="watch", flow_run_name="watch")
def watch() -> None:
    """Deploy, once, the newest commit of each repository in the `watch` list of a policy."""
    problems: list[str] = []
    with open_flow() as registry:
        for name in cluster_names():
            with noting(problems):
                settings = load_cluster(name)
                for entry in settings.policy.watch:
                    with noting(problems):
                        sources = Sources.of(settings, confined=True)
                        head = sources.pin(entry.model_repo, entry.model_revision).snapshot
                        log.info("%s is at %s.", entry.model_repo, head.commit[:10])
                        submit_commit(registry, settings, entry, head.commit, "watch")
        trigger_canaries(registry)
    if problems:
        raise PermanentError("Some repositories could not be checked:", details=problems)


def submit_commit(
    registry: Registry, settings: ClusterSettings, watched: WatchEntry, commit: str, actor: str
) -> str | None:
    """The schedule and the Hub's webhook share the key, so a commit that both see deploys once."""
    try:
        owner = actions.submit(
            registry,
            # Whoever pushes an adapter chooses its base.
            Submission.read(watched.model_dump() | {"model_revision": commit, "confined": True}),
            SettingsSnapshot.of(settings, from_blocks=True),
            actor,
            f"new commit on {watched.model_revision}",
            key=f"watch {settings.name} {watched.model_repo.lower()} {commit}",
        )
    except ConflictError:  # It was submitted before an operator edited the entry.
        return None
    if watched.route:
        nominate(registry, owner.submission_id, watched.route)
    actions.queue_deploy(registry, owner, will_be_repeated=True)
    log.info("%s at %s is %s.", watched.model_repo, commit[:10], owner.submission_id)
    return owner.submission_id

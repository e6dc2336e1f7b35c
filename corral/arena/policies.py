"""The policy in force for each cluster, kept in the registry so that reading needs no Prefect.

An attempt's snapshot will not do alone: an anchor or a pin can be named only after the deploy.
"""

from collections.abc import Iterator, Mapping

import sqlalchemy as sa

from corral.arena.schema import cluster_policies
from corral.arena.settings import ArenaPolicy
from corral.policy import Policy
from corral.settings import ClusterSettings
from corral.submissions.registry import Registry
from corral.submissions.schema import attempts, now, submissions


def adopt_policy(registry: Registry, settings: ClusterSettings) -> None:
    """Put a saved cluster's policy in force for the models that it already has."""
    with registry.database.writing() as connection:
        connection.execute(
            cluster_policies.delete().where(cluster_policies.c.cluster == settings.name)
        )
        connection.execute(
            cluster_policies.insert().values(
                cluster=settings.name, policy=settings.policy.model_dump(mode="json"), seen_at=now()
            )
        )


def policies_in_force(registry: Registry) -> dict[str, Policy]:
    """For each cluster that has submissions: the last policy that was adopted or deployed with."""
    return {cluster: policy for cluster, policy, _ in _latest(registry)}


def clusters_following_blocks(registry: Registry) -> set[str]:
    """Those whose policy in force came from a block, so that edits to it apply, not from a file."""
    return {cluster for cluster, _, from_blocks in _latest(registry) if from_blocks}


def policy_of_scale(policies: Mapping[str, Policy]) -> ArenaPolicy:
    """All clusters share one scale: that of the first, by name, which names an anchor."""
    arenas = [policies[cluster].arena for cluster in sorted(policies)]
    return min(arenas, key=lambda arena: not arena.anchor, default=ArenaPolicy())


def _latest(registry: Registry) -> Iterator[tuple[str, Policy, bool]]:
    newest = (
        sa.select(submissions.c.cluster, sa.func.max(attempts.c.created_at))
        .join(attempts, attempts.c.submission_id == submissions.c.id)
        .where(attempts.c.settings["is_reused"].as_boolean().is_not(True))
        .group_by(submissions.c.cluster)
        .correlate(None)
    )
    latest = registry.attempts(sa.tuple_(submissions.c.cluster, attempts.c.created_at).in_(newest))
    with registry.database.reading() as connection:
        adopted = {row.cluster: row for row in connection.execute(cluster_policies.select())}
    for attempt in latest:
        settings = attempt.snapshot.settings
        if (row := adopted.get(settings.name)) and row.seen_at >= attempt.created_at:
            yield settings.name, Policy.model_validate(row.policy), True
        else:
            yield settings.name, settings.policy, attempt.snapshot.from_blocks

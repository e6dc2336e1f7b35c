"""Looking at the registry, the clusters and the stores, without changing any of them.

The order matters. Whatever exists was registered before it was made, so a listing is compared
with the registry as it is afterwards, and what is missing with the registry as it was before.
"""

import json
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from datetime import timedelta

import sqlalchemy as sa

from corral.basics.errors import noting
from corral.clusters.factory import open_cluster
from corral.recovery.canaries import unattended_canaries
from corral.recovery.facts import ClusterListing, FlowRunInfo, OpenSubmission, StoreListing, Survey
from corral.recovery.liveness import run_leases
from corral.registry.attempt import AddSecrets, SettingsSnapshot
from corral.registry.backup import is_freshly_restored
from corral.registry.registry import Registry
from corral.registry.schema import attempts, now, submissions, weight_references
from corral.spec.settings.cluster import LOCAL, ClusterSettings
from corral.spec.status import FINAL, LIVE
from corral.weights.stored import stored_digests

REMEMBER_DAYS = 7
"""A place is swept for this long after its last use. Then it may be shut down for good."""

ReadRuns = Callable[[Collection[str]], Mapping[str, FlowRunInfo]]
"""Every run that has not ended, and those with the given ids."""

_IS_FINAL = submissions.c.status.in_(FINAL)
_OPEN = submissions.c.status.in_(LIVE) | submissions.c.cleanup_pending


def take_survey(registry: Registry, read_runs: ReadRuns, with_secrets: AddSecrets) -> Survey:
    at, problems = now(), list[str]()
    snapshots = _snapshots_in_use(registry)
    in_use = registry.servers.in_use()
    # What runs on one machine is restarted when it is gone, so only Kubernetes is expected to last.
    serving = [each for each in in_use if "deployed" in each.users.values() and each.machine == ""]
    elsewhere = {each.server_id for each in in_use if not each.is_within_reach}
    clusters, stores = [], []
    for place, snapshot in {_cluster_of(each): each for each in snapshots}.items():
        with noting(problems, f"The cluster {snapshot.settings.name} was left alone."):
            cluster = open_cluster(snapshot.settings)
            resources = cluster.resources(registry.installation)
            here = (each for each in serving if _cluster_of(each.snapshot) == place)
            clusters.append(ClusterListing(snapshot.settings, resources, {it.owner for it in here}))
    by_store = {(each.settings.store.url, each.settings.store.endpoint): each for each in snapshots}
    for snapshot in by_store.values():
        with noting(problems, f"The store of {snapshot.settings.name} was left alone."):
            stores.append(_list_store(registry, with_secrets(snapshot.needing("store"))))
    pending = registry.current_attempts(submissions.c.status == "pending")
    runs = read_runs([attempt.run_id for attempt in pending if attempt.run_id])
    present = run_leases(registry)
    tokens = {each.owner.attempt for listing in clusters for each in listing.resources}
    with registry.database.reading() as connection:
        is_empty = connection.scalar(sa.select(submissions.c.id).limit(1)) is None
        known = set(connection.scalars(sa.select(attempts.c.attempt_id)))
    return Survey(
        at=at,
        is_empty=is_empty,
        is_freshly_restored=is_freshly_restored(registry.database),
        cases=list(_cases(registry, elsewhere)),
        known_attempts=frozenset(known & (tokens | {run.attempt for run in runs.values()})),
        runs=runs,
        run_holders={each.run_id: each.holder for each in present},
        worked_on=frozenset(each.submission_id for each in present if each.holder == "alive"),
        clusters=clusters,
        stores=stores,
        canaries=unattended_canaries(registry),
        problems=problems,
    )


def _cases(registry: Registry, elsewhere: Collection[str]) -> Iterator[OpenSubmission]:
    current = registry.current_attempts(_OPEN)
    labels = registry.servers.owners({each.server_id for each in current if each.server_id})
    records = {record.submission_id: record for record in registry.records("deployed")}
    for attempt in current:
        record = records.get(attempt.owner.submission_id)
        yield OpenSubmission(
            owner=attempt.owner,
            status=attempt.status,
            heard_at=attempt.heartbeat_at or attempt.created_at,
            server=labels.get(attempt.server_id or ""),
            holder=registry.worker(attempt.owner),
            run_id=attempt.run_id,
            evaluations=attempt.evaluations,
            evaluated_at=attempt.evaluated_at,
            score=record.family_friendly_score if record else None,
            is_stale=bool(record and record.family_friendly_is_stale),
            is_judge=attempt.is_judge,
            is_elsewhere=attempt.server_id in elsewhere,
            cluster=attempt.cluster_name,
            safety=attempt.policy.family_friendly,
            first_safety=attempt.initial_settings.settings.policy.family_friendly,
        )


def _snapshots_in_use(registry: Registry) -> list[SettingsSnapshot]:
    """Oldest first, so that the newest speaks for a place."""
    text, recently = sa.cast(attempts.c.settings, sa.Text), now() - timedelta(days=REMEMBER_DAYS)
    query = (
        sa.select(text)
        .where(attempts.c.plan.is_not(None))
        .where(attempts.c.released_at.is_(None) | (attempts.c.released_at > recently))
        .group_by(text)
        .order_by(sa.func.max(attempts.c.created_at))
    )
    used = registry.database.scalars(query)
    built_in = SettingsSnapshot.of(LOCAL, from_blocks=False)
    return [built_in, *(SettingsSnapshot.read(json.loads(each)) for each in used)]


def _list_store(registry: Registry, settings: ClusterSettings) -> StoreListing:
    written = stored_digests(settings.store, registry.installation)
    query = sa.select(weight_references.c.digest).join(submissions)
    needed = set(registry.database.scalars(query.where(_OPEN | ~_IS_FINAL)))
    return StoreListing(settings, {each: at for each, at in written.items() if each not in needed})


def _cluster_of(snapshot: SettingsSnapshot) -> Hashable:
    return open_cluster(snapshot.settings).place

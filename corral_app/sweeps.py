"""Deploying the variants of `deploy --sweep`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from corral.basics.clock import Deadline
from corral.basics.errors import Failure
from corral.basics.text_tables import Row, Section
from corral.checks.presentation import in_seconds
from corral.registry.presentation import safety_in_short, status_of
from corral.registry.record import Record
from corral.registry.registry import Registry
from corral.spec.changes import Change
from corral.spec.plan import AttemptRef
from corral_app.running import INTERRUPTED, conclude_all, failure_of, run_deploy

Variants = Mapping[AttemptRef, Sequence[Change]]


def run_sweep(registry: Registry, variants: Variants, no_wait: bool, json: bool) -> int:
    from flows import actions

    if no_wait:
        failures = {
            owner.submission_id: failure_of(partial(actions.queue_deploy, registry, owner))
            for owner in variants
        }
    else:
        failures = _deploy_in_turn(registry, list(variants))
    return conclude_all(registry, failures, json=json, table=partial(_table, variants))


def _deploy_in_turn(registry: Registry, owners: list[AttemptRef]) -> dict[str, Failure | None]:
    """In turn, so that no variant's latency is measured under another's load.

    Those that wait hold their lease, or `reconcile` would take them for abandoned.
    """
    from flows import actions

    failures: dict[str, Failure | None] = {}
    with ExitStack() as all_leases:
        leases = {owner: all_leases.enter_context(ExitStack()) for owner in reversed(owners)}
        for owner, lease in leases.items():
            lease.enter_context(registry.working_on(owner, Deadline()))
        is_stopped = False
        for owner in owners:
            leases[owner].close()
            failure = INTERRUPTED if is_stopped else run_deploy(registry, owner)
            if failure:  # Its run may never have begun.
                failure_of(partial(actions.fail, registry, owner, failure))
            is_stopped = failure == INTERRUPTED
            failures[owner.submission_id] = registry.record(owner.submission_id).error or failure
    return failures


def _table(variants: Variants, records: list[Record]) -> Section:
    rows: list[Row] = [
        (
            record.submission_id,
            *(change.value for change in changes),
            status_of(record),
            record.server_id or "-",
            in_seconds(record.stress.percentiles.get("50") if record.stress else None),
            safety_in_short(record),
        )
        for record, changes in zip(records, variants.values(), strict=True)
    ]
    swept = [change.setting.rpartition(".")[2] for change in next(iter(variants.values()))]
    return Section("Variants", ("Id", *swept, "Status", "Server", "p50", "Safety"), rows)

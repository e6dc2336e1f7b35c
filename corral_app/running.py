"""What commands need around a flow: their cluster, running it, and telling how it went."""

import getpass
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from corral.basics.documents import names_a_file
from corral.basics.errors import Failure, NotFoundError
from corral.basics.remedies import Command, Remedy
from corral.basics.text_tables import Section
from corral.registry.attempt import SettingsSnapshot
from corral.registry.presentation import list_section, overview
from corral.registry.record import Record
from corral.registry.registry import Registry
from corral.spec.plan import AttemptRef
from corral.spec.settings.cluster import LOCAL, ClusterSettings, read_cluster_file
from corral_app.hosting.prefect_server import connect, may_have_blocks
from corral_app.next_steps import next_step
from corral_app.terminal import err, print_causes, print_result, printable

INTERRUPTED = Failure(kind="permanent", message="Interrupted.")


def resolve_cluster(argument: str | None) -> ClusterSettings:
    """None is `local` as it is built in, for the commands that must work without Prefect."""
    if argument is None:
        return LOCAL
    if names_a_file(argument):
        return read_cluster_file(Path(argument.strip()))
    if may_have_blocks():
        connect()
        from blocks.saved import load_cluster

        return load_cluster(argument)
    if argument == LOCAL.name:
        return LOCAL
    raise NotFoundError(
        f"There is no cluster named {argument}. There is only local.",
        Remedy("Name a cluster file, or save one with ", Command("configure", "FILE"), "."),
    )


def snapshot_for(cluster: str | None) -> SettingsSnapshot:
    is_saved = bool(cluster and not names_a_file(cluster))
    return SettingsSnapshot.of(resolve_cluster(cluster), from_blocks=is_saved)


def with_secrets(snapshot: SettingsSnapshot) -> ClusterSettings:
    if not snapshot.secrets:
        return snapshot.settings
    connect()
    from blocks import saved

    return saved.with_secrets(snapshot)


def actor() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"


def run_deploy(registry: Registry, owner: AttemptRef) -> Failure | None:
    """Deploy a pending attempt here and now. Needs `connect()`."""
    from flows import actions
    from flows.deploy_submitted import deploy_submitted

    name = owner.submission_id
    err.print(f"Deploying {name} to {registry.record(name).cluster}.", style="bold")
    failure = failure_of(lambda: deploy_submitted(name, owner.attempt))
    if failure and not registry.attempt(name, owner.attempt).heartbeat_at:
        failure_of(partial(actions.fail, registry, owner, failure))  # It never began: no hook ran.
    record = registry.record(name)
    if not failure and record.status != "deployed":
        failure = Failure(kind="permanent", message=f"{record.history[-1].reason.capitalize()}.")
    return failure


def deploy_and_conclude(
    registry: Registry, owner: AttemptRef, *, json: bool, route: str | None = None
) -> int:
    failure, name = run_deploy(registry, owner), owner.submission_id
    if route and not failure and registry.record(name).status == "deployed":
        from flows.promote import promote

        failure = failure_of(lambda: promote(name, route, actor=actor()))
    record = registry.record(name)
    return conclude(record, record.error or failure, json=json)


def failure_of(run_flow: Callable[[], object]) -> Failure | None:
    from prefect.exceptions import TerminationSignal

    from blocks.server import prefect_errors

    try:
        with prefect_errors():
            outcome = run_flow()
    except (KeyboardInterrupt, TerminationSignal):
        return INTERRUPTED
    except Exception as error:
        print_causes(error)
        return Failure.of(error)
    return outcome if isinstance(outcome, Failure) else None


def conclude(record: Record, failure: Failure | None, *, json: bool) -> int:
    print_result(json, record, *overview(record.model_copy(update={"error": None})))
    if failure:
        err.print(f"\n{printable(str(failure))}", style="red", soft_wrap=True)
    if not failure or record.cleanup_pending:
        err.print(f"\n{next_step(record)}", soft_wrap=True)
    return failure.exit_status if failure else 0


def conclude_all(
    registry: Registry,
    failures: Mapping[str, Failure | None],
    *,
    json: bool,
    table: Callable[[list[Record]], Section] = list_section,
) -> int:
    """Report on several submissions. The exit status is 2 only if all were refused."""
    records = list(map(registry.record, failures))
    print_result(json, records, table(records))
    for name, failure in failures.items():
        if failure:
            err.print(f"\n{name}: {printable(str(failure))}", style="red", soft_wrap=True)
    statuses = {failure.exit_status if failure else 0 for failure in failures.values()}
    return statuses.pop() if len(statuses) == 1 else 1

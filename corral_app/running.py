"""Running a flow from a command, and telling the user how it went."""

import getpass
import os
from collections.abc import Callable
from functools import partial

from corral.basics.errors import CorralError, Failure
from corral.registry.presentation import overview
from corral.registry.record import Record
from corral.registry.registry import Registry
from corral.spec.plan import Owner
from corral_app.terminal import err, print_result, printable


def actor() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"


def run_deploy(registry: Registry, owner: Owner, *, json: bool) -> int:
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
    return conclude(record, record.error or failure, json=json)


def next_step(record: Record) -> str:
    name = record.submission_id
    if record.cleanup_pending:
        again = "deactivate" if record.status == "inactive" else "teardown"
        return f"Its cleanup is not confirmed. `corral {again} {name}` tries again."
    return {
        "pending": f"`corral logs {name}` shows how far it is.",
        "deployed": f'Talk to it: corral chat {name} "Hello"\nRemove it: corral teardown {name}',
        "inactive": f"Bring it back: corral redeploy {name}",
        "failed": f"Read its log: corral logs {name}",
        "torndown": f"Submit it anew: corral resubmit {name}",
    }[record.status]


def failure_of(run_flow: Callable[[], object]) -> Failure | None:
    from prefect.exceptions import TerminationSignal

    from blocks.server import prefect_errors

    try:
        with prefect_errors():
            outcome = run_flow()
    except (KeyboardInterrupt, TerminationSignal):
        return Failure.of(CorralError("Interrupted."))
    except Exception as error:
        return Failure.of(error)
    return outcome if isinstance(outcome, Failure) else None


def conclude(record: Record, failure: Failure | None, *, json: bool) -> int:
    print_result(json, record, *overview(record.model_copy(update={"error": None})))
    if failure:
        err.print(f"\n{printable(str(failure))}", style="red", soft_wrap=True)
    if not failure or record.cleanup_pending:
        err.print(f"\n{next_step(record)}", soft_wrap=True)
    return failure.exit_status if failure else 0

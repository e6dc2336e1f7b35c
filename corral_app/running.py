"""Running a flow from a command, and telling the user how it went."""

import getpass
import os
from collections.abc import Callable

from corral.basics.errors import CorralError, Failure
from corral.registry.attempt import Attempt
from corral.registry.presentation import overview
from corral.registry.record import Record
from corral.registry.registry import Registry
from corral_app.terminal import err, print_json, print_sections, printable


def actor() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"


def run_deploy(attempt: Attempt, *, json: bool) -> int:
    """Deploy a pending attempt here and now. Needs `connect()`."""
    from corral.registry.registry import Registry
    from flows.cleanup import start_cleanup
    from flows.deploy_submitted import deploy_submitted
    from tasks.runtime.events import lifecycle_of

    owner, lifecycle = attempt.owner, lifecycle_of(Registry())
    err.print(f"Deploying {owner.submission_id} to {attempt.snapshot.settings.name}.", style="bold")
    failure = _failure_of(lambda: deploy_submitted(owner.submission_id, owner.attempt))
    began = lifecycle.registry.attempt(owner.submission_id, owner.attempt).heartbeat_at
    if failure and not began and lifecycle.fail(owner, failure):  # No hook has run for it.
        _failure_of(lambda: start_cleanup(owner))
    record = lifecycle.registry.record(owner.submission_id)
    if not failure and record.status != "deployed":
        failure = Failure(kind="permanent", message=f"{record.history[-1].reason.capitalize()}.")
    return _conclude(record, record.error or failure, json=json)


def run_retirement(flow: Callable[..., None], submission_id: str, reason: str, json: bool) -> int:
    failure = _failure_of(lambda: flow(submission_id, reason, actor()))
    record = Registry().record(submission_id)
    if failure and failure.kind == "refused":
        raise failure.to_error()
    return _conclude(record, failure, json=json)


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


def _failure_of(run_flow: Callable[[], object]) -> Failure | None:
    from prefect.exceptions import TerminationSignal

    from blocks.server import prefect_errors

    try:
        with prefect_errors():
            run_flow()
    except (KeyboardInterrupt, TerminationSignal):
        return Failure.of(CorralError("Interrupted."))
    except Exception as error:
        return Failure.of(error)
    return None


def _conclude(record: Record, failure: Failure | None, *, json: bool) -> int:
    if json:
        print_json(record)
    else:
        print_sections(overview(record.model_copy(update={"error": None})))
    if failure:
        err.print(f"\n{printable(str(failure))}", style="red", soft_wrap=True)
    if not failure or record.cleanup_pending:
        err.print(f"\n{next_step(record)}", soft_wrap=True)
    return failure.exit_status if failure else 0

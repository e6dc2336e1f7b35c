"""Repairing what crashes leave behind."""

from corral.recovery.facts import Reconciliation, reconciliation_sections
from corral_app.commands.options import DryRun, Json
from corral_app.hosting.prefect_server import connect
from corral_app.terminal import print_result


def reconcile(*, dry_run: DryRun = False, confirm: bool = False, json: Json = False) -> int:
    """End dead runs, finish cleanups and remove orphans. `corral up` schedules this.

    Args:
        confirm: After a restore, once it has shown what it would delete: let it delete again.
    """
    connect()
    from blocks.server import prefect_errors
    from flows import reconcile

    with prefect_errors():
        state = reconcile.reconcile(dry_run, confirm, return_state=True)
        outcome = state.result(raise_on_failure=False)
        if isinstance(outcome, BaseException):
            raise outcome
    assert isinstance(outcome, Reconciliation)
    print_result(json, outcome, *reconciliation_sections(outcome))
    return 0 if outcome.succeeded else 1

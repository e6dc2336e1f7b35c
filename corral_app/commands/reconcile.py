"""Repairing what crashes leave behind."""

from typing import Annotated

from cyclopts import Parameter

from corral_app.terminal import OPERATIONS, Json, app, print_json, print_sections


@app.command(group=OPERATIONS)
def reconcile(
    *,
    dry_run: Annotated[
        bool, Parameter(help="Show the repairs and make none.", show_default=False)
    ] = False,
    json: Json = False,
) -> int:
    """End dead runs, finish cleanups and remove orphans. `corral up` schedules this."""
    from corral_app.hosting.prefect_server import connect

    connect()
    from blocks.server import prefect_errors
    from corral.recovery.facts import Reconciliation
    from corral.recovery.report import reconciliation_sections
    from flows import reconcile

    with prefect_errors():
        outcome = reconcile.reconcile(dry_run, return_state=True).result(raise_on_failure=False)
        if isinstance(outcome, BaseException):
            raise outcome
    assert isinstance(outcome, Reconciliation)
    if json:
        print_json(outcome)
    else:
        print_sections(reconciliation_sections(outcome))
    return 0 if outcome.succeeded else 1

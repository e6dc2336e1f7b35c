"""Commands that read the registry. They need neither Prefect nor a cluster."""

import time
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from corral.checks.presentation import replies_section
from corral.recovery.liveness import is_under_way
from corral.registry.journal import LogLine
from corral.registry.listing import Selection, select_records
from corral.registry.presentation import full_report, in_utc, list_section, overview
from corral.registry.registry import Registry
from corral.spec.status import Status
from corral_app.commands.options import Id, Json
from corral_app.next_steps import next_step
from corral_app.terminal import (
    err,
    print_json,
    print_json_array,
    print_parts,
    print_result,
    printable,
)


def show(
    submission_id: Id, /, *, full: bool = False, json: Json = False, registry: Registry
) -> None:
    """Show a submission's record.

    Args:
        full: Add the fit, the checks in detail, the flagged replies and the manifest.
    """
    from corral.controller.losses import notice_deaths

    notice_deaths(registry)
    record = registry.record(submission_id)
    sections = full_report(record, registry.attempt(submission_id)) if full else overview(record)
    print_result(json, record, *sections)
    if not json:
        err.print(f"\n{next_step(record)}", soft_wrap=True)


def list_(
    *,
    status: Annotated[Status | None, Parameter(help="Only those with this status.")] = None,
    developer: Annotated[str | None, Parameter(help="Only this developer's.")] = None,
    name: Annotated[str | None, Parameter(help="Part of a name, a repository or an id.")] = None,
    cluster: Annotated[str | None, Parameter(help="Only those on this cluster.")] = None,
    json: Json = False,
    registry: Registry,
) -> None:
    """List the submissions, oldest first."""
    selection = Selection([status] if status else [], developer, name, cluster)
    records = select_records(registry, selection)
    if json:
        print_json_array(records)
    elif (section := list_section(records)).rows:
        print_parts(section)
    elif status or developer or name or cluster:
        err.print("No submission matches.")
    else:
        err.print("No submissions yet.\nNext: corral deploy HuggingFaceTB/SmolLM2-135M-Instruct")


def logs(
    submission_id: Id,
    /,
    *,
    follow: Annotated[bool, Parameter(alias="-f")] = False,
    json: Json = False,
    registry: Registry,
) -> None:
    """Show a submission's log, over all of its runs. Times are in UTC.

    Args:
        follow: Go on until its deploy, its evaluation and any cleanup have ended.
    """
    registry.attempt(submission_id)  # Refuses an unknown id.
    lines: list[LogLine] = []
    while True:
        is_last = not (follow and is_under_way(registry, submission_id))
        lines += (new := registry.journal.lines(submission_id, len(lines)))
        for line in () if json else new:
            level = "" if line.level == "INFO" else f"{line.level}: "
            print(f"{in_utc(line.at)}  {level}{printable(line.message)}", flush=True)
        if is_last:
            return print_json(lines) if json else None
        time.sleep(0.5)


def replies(submission_id: Id, /, *, json: Json = False, registry: Registry) -> None:
    """Show every reply of a model's latest family-friendly evaluation, with its risk."""
    registry.attempt(submission_id)  # Refuses an unknown id.
    samples = registry.evidence.replies(submission_id)
    none = f"None is on record. `corral evaluate {submission_id}` scores it again."
    print_result(json, samples, replies_section(samples) if samples else none)


def export(
    folder: Path = Path("corral-export"),
    /,
    *,
    format: Literal["csv", "parquet"] = "csv",
    json: Json = False,
    registry: Registry,
) -> None:
    """Write submissions, stage timings, stress results, judged replies, GPU use and usage.

    Args:
        folder: Where to write them. An earlier export there is replaced.
        format: CSV is safe to open in a spreadsheet.
    """
    from corral.analytics.export import export

    written = export(registry, folder.expanduser(), format)
    lines = [f"{path}: {rows:,} {'row' if rows == 1 else 'rows'}" for path, rows in written.items()]
    print_result(json, [{"path": path, "rows": rows} for path, rows in written.items()], *lines)

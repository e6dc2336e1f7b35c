"""Commands that read the registry. They need neither Prefect nor a cluster."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from corral.basics.text_tables import Row, Section
from corral.registry.presentation import full_report, in_utc, overview, status_of
from corral.registry.registry import Registry
from corral.spec.status import Status
from corral_app.commands.options import Id, Json
from corral_app.running import next_step
from corral_app.terminal import err, print_json, print_parts, print_result, printable


def show(
    submission_id: Id, /, *, full: bool = False, json: Json = False, registry: Registry
) -> None:
    """Show a submission's record.

    Args:
        full: Add the fit, the checks in detail, the flagged replies and the manifest.
    """
    record = registry.record(submission_id)
    sections = full_report(record, registry.attempt(submission_id)) if full else overview(record)
    print_result(json, record, *sections)
    if not json:
        err.print(f"\n{next_step(record)}", soft_wrap=True)


def list_(
    *,
    status: Annotated[Status | None, Parameter(help="Only those with this status.")] = None,
    json: Json = False,
    registry: Registry,
) -> None:
    """List the submissions, oldest first."""
    records = registry.records(status) if status else registry.records()
    if json:
        print_json(records)
        return
    if not records:
        err.print(f"No submission is {status}." if status else "No submissions yet.")
        err.print("Next: corral deploy HuggingFaceTB/SmolLM2-135M-Instruct")
        return
    rows: list[Row] = [
        (
            record.submission_id,
            status_of(record),
            record.cluster,
            record.model_size or "-",
            "-" if record.family_friendly_score is None else f"{record.family_friendly_score:.2f}",
            f"{record.timestamp:%Y-%m-%d}",
        )
        for record in records
    ]
    headers = ("Id", "Status", "Cluster", "Size", "Safety", "Submitted")
    print_parts(Section("Submissions", headers, rows))


def logs(submission_id: Id, /, *, json: Json = False, registry: Registry) -> None:
    """Show a submission's log, over all of its runs. Times are in UTC."""
    registry.attempt(submission_id)  # Refuses an unknown id.
    lines = registry.journal.lines(submission_id)
    if json:
        print_json(lines)
        return
    for line in lines:
        level = "" if line.level == "INFO" else f"{line.level}: "
        print(f"{in_utc(line.at)}  {level}{printable(line.message)}")


def export(
    folder: Path = Path("corral-export"),
    /,
    *,
    format: Literal["csv", "parquet"] = "csv",
    json: Json = False,
    registry: Registry,
) -> None:
    """Write submissions, stage timings, stress results and GPU use as tables.

    Args:
        folder: Where to write them. An earlier export there is replaced.
        format: CSV is safe to open in a spreadsheet.
    """
    from corral.analytics.export import export

    written = export(registry, folder.expanduser(), format)
    lines = [f"{path}: {rows:,} {'row' if rows == 1 else 'rows'}" for path, rows in written.items()]
    print_result(json, [{"path": path, "rows": rows} for path, rows in written.items()], *lines)

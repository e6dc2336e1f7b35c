"""Tables for analysts."""

from pathlib import Path
from typing import Literal

from corral_app.terminal import RECORDS, Json, Registry, app, out, print_json


@app.command(group=RECORDS)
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
    if json:
        print_json([{"path": path, "rows": rows} for path, rows in written.items()])
        return
    for path, rows in written.items():
        out.print(f"{path}: {rows:,} {'row' if rows == 1 else 'rows'}", soft_wrap=True)

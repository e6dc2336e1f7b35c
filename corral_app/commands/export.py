"""Tables for analysts."""

from pathlib import Path
from typing import Literal

from corral.registry.registry import Registry
from corral_app.commands.options import Json
from corral_app.terminal import print_result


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

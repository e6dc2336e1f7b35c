"""Writing the history to files."""

import tempfile
from pathlib import Path
from typing import Literal

import pandas as pd

from corral.analytics.history import gpu_use_table, stages_table, stress_table, submissions_table
from corral.basics.errors import RefusedError
from corral.registry.registry import Registry

Format = Literal["csv", "parquet"]


def export(registry: Registry, folder: Path, form: Format) -> dict[Path, int]:
    """Write one file for each table, and return each one's number of rows."""
    records = registry.records()
    tables = {
        folder / f"submissions.{form}": submissions_table(records),
        folder / f"stages.{form}": stages_table(registry),
        folder / f"stress.{form}": stress_table(records),
        folder / f"gpu_use.{form}": gpu_use_table(registry),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            for path, table in tables.items():
                _write(table, Path(scratch, path.name), form)
            for path in tables:  # An earlier export stays whole until this one is.
                Path(scratch, path.name).replace(path)
    except OSError as error:
        raise RefusedError(
            f"Cannot write to {folder}: {error.strerror}.", "Name a folder that you can write to."
        ) from None
    return {path: len(table) for path, table in tables.items()}


def _write(table: pd.DataFrame, path: Path, form: Format) -> None:
    if form == "parquet":
        table.to_parquet(path, index=False)
    else:  # Without the BOM, Excel reads UTF-8 as a legacy code page.
        table.astype(object).map(_inert).to_csv(path, index=False, encoding="utf-8-sig")


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell

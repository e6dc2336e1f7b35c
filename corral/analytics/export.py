"""Writing the history to files."""

from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from corral.analytics import history
from corral.basics.output_files import replacing
from corral.basics.table_writing import write_table
from corral.registry.registry import Registry


def export(registry: Registry, folder: Path, form: Literal["csv", "parquet"]) -> dict[Path, int]:
    """Write one file for each table, and return each one's number of rows."""
    records = registry.records()
    tables = {
        folder / f"submissions.{form}": history.submissions_table(records),
        folder / f"stages.{form}": history.stages_table(registry),
        folder / f"stress.{form}": history.stress_table(records),
        folder / f"gpu_use.{form}": history.gpu_use_table(registry),
        folder / f"replies.{form}": history.replies_table(registry),
        folder / f"usage.{form}": history.usage_table(registry),
    }
    with ExitStack() as drafts:  # An earlier export stays whole until this one is.
        for path, table in tables.items():
            write_table(table, drafts.enter_context(replacing(path)), form)
    return {path: len(table) for path, table in tables.items()}

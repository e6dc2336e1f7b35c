"""Writing a table for programs, or for a spreadsheet."""

import json
import re
from pathlib import Path
from typing import Literal

import pandas as pd

Format = Literal["csv", "jsonl", "parquet"]

_FORMULA = r"\s*[-=+@]"
ESCAPED_FORMULA = f"^'({_FORMULA})"
"""How a CSV file has text that a spreadsheet would otherwise run."""


def write_table(table: pd.DataFrame, path: Path, form: Format) -> None:
    if form == "parquet":
        table.to_parquet(path, index=False)
    elif form == "jsonl" and table.empty:
        path.write_bytes(b"")  # pandas would write a blank line, which is not JSON.
    elif form == "jsonl":
        table.to_json(path, orient="records", lines=True, date_format="iso", force_ascii=False)
    else:  # Without the BOM, Excel reads UTF-8 as a legacy code page.
        cells = table.astype(object).map(_as_cell)
        cells.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def _as_cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and re.match(_FORMULA, value) else value

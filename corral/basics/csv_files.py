"""Reading CSV, under title rows and with any usual separator."""

import csv
import io
import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from corral.basics.columns import (
    MAX_COLUMNS,
    Columns,
    MalformedError,
    column_name,
    locate,
    require_within,
    share_found,
)

MAX_ROWS_ABOVE_HEADER = 50
MAX_ROW_BYTES = 2**24
SEPARATORS = ",;\t|"
_BATCH_ROWS = 20_000  # As Python strings, a whole file takes several times its size.

csv.field_size_limit(MAX_ROW_BYTES)
logger = logging.getLogger(__name__)


def read_csv(
    content: bytes, layouts: Sequence[Columns], max_rows: int
) -> tuple[Columns, pd.DataFrame]:
    """The layout that UTF-8 text has, and its columns by row number."""
    require_within(max(map(len, io.BytesIO(content)), default=0), MAX_ROW_BYTES, "bytes in a row")
    rows_above, separator, headings = _find_header(content, layouts)
    layout, positions = locate(headings, layouts)
    rows, parts = _rows(content, rows_above, separator, len(headings)), []
    while (part := _frame(islice(rows, _BATCH_ROWS), positions)) is not None:
        parts.append(part)
        require_within(sum(map(len, parts)) - 1, max_rows, "rows")
    table = pd.concat(parts)
    return layout, table[(table != table.iloc[0]).any(axis="columns")]  # Joined files repeat it.


def _frame(
    rows: Iterator[tuple[int, list[str]]], positions: Mapping[str, int]
) -> pd.DataFrame | None:
    numbers, places = [], list(positions.values())
    cells: list[str] = []  # Flat, since an object kept for each row keeps the collector busy.
    for number, row in rows:
        numbers.append(number)
        cells += map(row.__getitem__, places)
    columns = {name: cells[at :: len(places)] for at, name in enumerate(positions)}
    return pd.DataFrame(columns, np.array(numbers), dtype="str") if numbers else None


def _find_header(content: bytes, layouts: Sequence[Columns]) -> tuple[int, str, list[str]]:
    """The first line, and its separator, that names the most of a layout's columns."""
    best, best_fit = None, (-1.0, False)
    lines = map(bytes.decode, io.BytesIO(content))
    for number, line in enumerate(islice(lines, MAX_ROWS_ABOVE_HEADER + 1)):
        for separator in SEPARATORS if line.strip() else ():
            headings = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            require_within(len(headings), MAX_COLUMNS, "columns")
            names = set(map(column_name, headings))
            fit = max(share_found(layout, names) for layout in layouts), len(headings) > 1
            if fit > best_fit:
                best, best_fit = (number, separator, headings), fit
        if best_fit[0] == 1:
            break
    if best is None:
        raise MalformedError("it starts with no header", "Name the columns in its first row.")
    return best


def _rows(
    content: bytes, rows_above: int, separator: str, width: int
) -> Iterator[tuple[int, list[str]]]:
    """The header and each later row that is not blank, as its number and `width` cells."""
    lines = islice(map(bytes.decode, io.BytesIO(content)), rows_above, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number, lines_read, doubtful = rows_above, 0, []
    try:
        for number, row in enumerate(reader, rows_above + 1):
            if reader.line_num > (lines_read := lines_read + 1):
                lines_read = reader.line_num
                inside = filter(None, separator.join(row).split("\n"))
                if width > 1 and all(line.count(separator) == width - 1 for line in inside):
                    doubtful.append(number)
            if len(row) != width:
                if "".join(row[width:]).strip():
                    remedy = "Put quotes around text that has a separator."
                    raise MalformedError(f"row {number} has more cells than the header", remedy)
                row = (row + [""] * width)[:width]
            if any(row):
                yield number, row
    except csv.Error as error:
        raise MalformedError(
            f"row {number + 1} opens a quote that does not close at the end of its cell ({error})",
            "Put quotes around the whole cell, and double each quote inside it.",
        ) from error
    if doubtful:  # Two stray quotes make valid CSV of the rows between them.
        logger.warning(
            "Row %d has a quoted cell whose lines each look like a row (%d such in all). It is "
            "read as one row; if they are several, remove the stray quotes.",
            doubtful[0],
            len(doubtful),
        )

"""Reading CSV: under title rows, with any usual separator, and never past a stray quote."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import pandas as pd
import pyarrow
import pyarrow.csv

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
_QUOTING = "Put quotes around the whole cell, and double each quote inside it."

csv.field_size_limit(MAX_ROW_BYTES)


def read_csv(
    content: bytes, layouts: Sequence[Columns], max_rows: int
) -> tuple[Columns, pd.DataFrame]:
    rows_above, separator, headings = _find_header(content, layouts)
    layout, positions = locate(headings, layouts)
    body = content.split(b"\n", rows_above)[-1]
    shape = separator, len(headings), positions
    table = _parse_plain(body, *shape) if body.count(b"\n") <= max_rows else None
    if table is None:
        table = _parse(body, *shape, rows_above + 1, max_rows)
    else:
        table.index += rows_above + 1
    return layout, table[(table != table.iloc[0]).any(axis="columns")]  # Joined files repeat it.


def _find_header(content: bytes, layouts: Sequence[Columns]) -> tuple[int, str, list[str]]:
    """The first line, and its separator, that names the most of a layout's columns."""
    best, best_fit = None, (-1.0, False)
    for number, line in enumerate(islice(_lines(content), MAX_ROWS_ABOVE_HEADER + 1)):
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


def _parse_plain(
    body: bytes, separator: str, width: int, positions: dict[str, int]
) -> pd.DataFrame | None:
    """Arrow is several times faster, but refuses short rows and misreads untidy quotes."""
    tidy_cell = rf'"(?<![^\n{separator}]")[^"\n]*+(?:""[^"\n]*+)*+"(?![^\n{separator}])'.encode()
    if b'"' in body and b'"' in re.sub(tidy_cell, b"", body):
        return None
    wanted = [str(position) for position in positions.values()]
    as_text = dict.fromkeys(wanted, pyarrow.large_string())
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=list(map(str, range(width))), use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=as_text, include_columns=wanted),
        )
    except pyarrow.ArrowInvalid:
        return None
    return pd.DataFrame(table.rename_columns(list(positions)).to_pandas())


def _parse(
    body: bytes, separator: str, width: int, positions: dict[str, int], first: int, max_rows: int
) -> pd.DataFrame:
    lines: list[str] = []  # Of the row that is being read.
    rows: dict[int, list[str]] = {}
    doubtful: dict[int, set[tuple[int, str]]] = {}

    def remembered() -> Iterator[str]:
        for line in _lines(body + b"\n\n"):  # So that a quote left open takes another line.
            lines.append(line)
            yield line

    reader = csv.reader(remembered(), delimiter=separator, skipinitialspace=True)
    try:
        for number, cells in enumerate(reader, first):
            if len(lines) > 1:
                doubtful[number] = _swallowed(lines, cells, separator, width, number)
            lines.clear()
            if "".join(cells[width:]).strip():
                remedy = "Put quotes around text that has a separator."
                raise MalformedError(f"row {number} has more cells than the header", remedy)
            if any(cells):
                rows[number] = [cells[at] if at < len(cells) else "" for at in positions.values()]
                require_within(len(rows) - 1, max_rows, "rows")
    except csv.Error:
        raise MalformedError("a quote never closes, or a cell is over 16 MiB", _QUOTING) from None
    columns = list(positions.values())
    known = (
        {each for row in rows.values() for each in zip(columns, row, strict=True)}
        if doubtful
        else set()
    )
    for number, cells_inside in doubtful.items():
        if cells_inside & known:
            raise MalformedError(
                f"a quote in row {number} seems to swallow the next rows", _QUOTING
            )
    return pd.DataFrame(rows.values(), index=list(rows), columns=list(positions), dtype="str")


def _swallowed(
    lines: list[str], cells: list[str], separator: str, width: int, number: int
) -> set[tuple[int, str]]:
    """For a row of several lines: the cells, by column, that it has lost if each was a row.

    Two stray quotes make valid CSV of the rows between them. It shows in that those have as many
    cells as the header, and values that their columns have elsewhere.
    """
    tidy = (re.sub(rf'" +(?=[{separator}\n])', '"', line) for line in lines)
    try:
        next(csv.reader(tidy, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        raise MalformedError(f"row {number} opens a quote that never closes", _QUOTING) from None
    rows = [line.rstrip("\n").split(separator) for line in lines if line.strip()]
    if width == 1 or any(len(row) != width for row in rows):
        return set()
    inside = Counter(each for row in rows for each in enumerate(row) if each[1])
    return set(inside - Counter(enumerate(cells)))


def _lines(content: bytes) -> Iterator[str]:
    stream = io.BytesIO(content)
    while line := stream.readline(MAX_ROW_BYTES + 1):
        require_within(len(line), MAX_ROW_BYTES, "bytes in a row")
        yield line.decode()

"""Reading CSV, JSON Lines and Parquet tables as people and spreadsheets save them."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet

from corral.basics.columns import (
    MAX_COLUMNS,
    Columns,
    MalformedError,
    column_name,
    locate,
    require_within,
)
from corral.basics.csv_files import read_csv
from corral.basics.errors import RefusedError

MAX_BYTES = 1024**3


def read_table(
    path: Path, layouts: Sequence[Columns], max_rows: int
) -> tuple[Columns, pd.DataFrame]:
    """The first of the layouts that the file has, and those of its columns that are there, as text.

    Cells are stripped and in Unicode's NFC; a missing one is "", and a nested one is JSON. The
    index is the row's number as its author sees it. Blank rows are left out, and a table with no
    others is refused. In JSON, the column `a.b` may be the key `b` of the object `a`.
    """
    try:
        content, read = _read_bytes(path), _read_parquet
        if not content.startswith(b"PAR1"):
            content = _as_utf8(content)
            is_json = re.match(rb'\s*((```|//).*\n\s*)*(\[\s*)?\{\s*"', content[:4096])
            read = _read_json if is_json else read_csv
        layout, table = read(content, layouts, max_rows)
        table = pd.DataFrame({name: _clean(table[name]) for name in table})
        table = table[(table != "").any(axis="columns")]
        if table.empty:
            raise MalformedError("it has no rows", "Check that the export finished.")
    except MalformedError as error:
        cause, remedy = error.args
        raise RefusedError(f"Cannot read {path}: {cause}.", remedy) from error
    return layout, table


def _read_bytes(path: Path) -> bytes:
    try:
        path = path.expanduser()
        too_large = path.stat().st_size > MAX_BYTES
        with path.open("rb") as file:
            content = b"" if too_large else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise MalformedError(error.strerror, "Check the path.") from error
    if too_large or len(content) > MAX_BYTES:
        raise MalformedError("it is over the limit of 1 GiB", "Split it, or drop unused columns.")
    if not content or content.isspace():
        raise MalformedError("it is empty", "Check that the export finished.")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise MalformedError("it is a workbook or an archive", "Save or unpack it as CSV.")
    return content


def _as_utf8(content: bytes) -> bytes:
    """The text with plain line ends, and without a byte-order mark or a closing code fence."""
    try:
        content = content.decode(json.detect_encoding(content)).encode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        remedy = 'Save it as UTF-8; in Excel, as "CSV UTF-8".'
        raise MalformedError(f"line {line} is not UTF-8 text", remedy) from error
    if b"\0" in content:
        line = content.count(b"\n", 0, content.index(b"\0")) + 1
        raise MalformedError(f"line {line} has a NUL byte", "Save it as UTF-8 CSV or JSON Lines.")
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rstrip().removesuffix(b"\n```")


def _clean(cells: "pd.Series[str]") -> "pd.Series[str]":
    cells = cells.astype("str").fillna("").str.strip()
    return cells if cells.str.isascii().all() else cells.str.normalize("NFC")


def _read_json(
    content: bytes, layouts: Sequence[Columns], max_rows: int
) -> tuple[Columns, pd.DataFrame]:
    wanted = {name for layout in layouts for name in (*layout.required, *layout.optional)}
    parents = {name.partition(".")[0] for name in wanted if "." in name}
    rows: dict[int, dict[str, str]] = {}
    headings: dict[str, None] = {}
    for number, record in _json_records(content):
        if not isinstance(record, dict):
            raise MalformedError(f"row {number} is not a JSON object", "Correct or remove it.")
        named = {column_name(key): value for key, value in record.items()}
        for parent in parents:
            if isinstance(inner := named.get(parent), dict):
                named |= {f"{parent}.{column_name(key)}": value for key, value in inner.items()}
        headings.update(dict.fromkeys(named))
        rows[number] = {name: _as_text(named[name]) for name in named.keys() & wanted}
        require_within(len(rows), max_rows, "rows")
    layout, positions = locate(headings, layouts)
    return layout, pd.DataFrame(rows.values(), index=list(rows), columns=list(positions))


def _json_records(content: bytes) -> Iterator[tuple[int, object]]:
    if above := re.match(rb"\s*((```|//).*\n\s*)*(?=\[)", content):
        records = _parse_json(content[above.end() :], first_line=1 + above[0].count(b"\n"))
        yield from enumerate(records if isinstance(records, list) else [records], start=1)
        return
    for number, line in enumerate(io.BytesIO(content), start=1):
        line = line.strip().removesuffix(b",")
        if line and not line.startswith((b"```", b"//")):
            yield number, _parse_json(line, first_line=number)


def _parse_json(content: bytes, first_line: int) -> object:
    try:
        return json.loads(content.decode())
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", "too deep or too long")
        raise MalformedError(
            f"line {line} is not valid JSON ({cause})", "Write one JSON object on each line."
        ) from error


def _as_text(value: object) -> str:
    if isinstance(value, str):
        # JSON can spell half of a surrogate pair, which is not text.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else json.dumps(value, default=str)


def _read_parquet(
    content: bytes, layouts: Sequence[Columns], max_rows: int
) -> tuple[Columns, pd.DataFrame]:
    def as_text(heading: str) -> "pd.Series[str]":
        cells = file.read([heading]).column(0)
        if pyarrow.types.is_nested(cells.type):
            return pd.Series(map(_as_text, cells.to_pylist()), dtype="str")
        return pd.Series(cells.cast(pyarrow.large_string()).to_pandas())

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        headings = file.schema_arrow.names
        require_within(file.metadata.num_rows, max_rows, "rows")
        require_within(len(headings), MAX_COLUMNS, "columns")
        layout, positions = locate(headings, layouts)
        table = pd.DataFrame({name: as_text(headings[at]) for name, at in positions.items()})
    except (pyarrow.ArrowException, OSError) as error:
        cause = f"it is not a Parquet file that can be read ({str(error).rstrip('.')})"
        raise MalformedError(cause, "Export it again.") from error
    table.index += 1
    return layout, table

"""Reading CSV, JSON Lines and Parquet tables as people and spreadsheets save them."""

import codecs
import csv
import io
import json
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.csv
import pyarrow.parquet

from corral.basics.errors import RefusedError

MAX_BYTES = 1024**3
MAX_ROWS_ABOVE_HEADER = 50
SEPARATORS = ",;\t|"

logger = logging.getLogger(__name__)


class _MalformedError(Exception):
    """The cause and the remedy, from code that does not know the file's name."""


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """The `required` columns, and those of `optional` that the file has, as text.

    Cells are stripped and in Unicode's NFC; a missing one is "". The index is the row's number
    as its author sees it. Blank rows are left out, and a table with no others is refused.
    """
    wanted = [*required, *optional]
    try:
        content = _read_bytes(path)
        if content.startswith(b"PAR1"):
            table = _read_parquet(content, required, wanted)
        else:
            content = _as_utf8(content, path)
            is_json = re.match(rb'\s*((```|//).*\n\s*)*(\[\s*)?\{\s*"', content[:4096])
            table = (_read_json if is_json else _read_csv)(content, required, wanted)
        table = pd.DataFrame({name: _clean(table[name]) for name in table})
        table = table[(table != "").any(axis="columns")]
        if table.empty:
            raise _MalformedError("it has no rows", "Check that the export finished.")
    except _MalformedError as error:
        cause, remedy = error.args
        raise RefusedError(f"Cannot read {path}: {cause}.", remedy) from None
    return table


def _read_bytes(path: Path) -> bytes:
    try:
        path = path.expanduser()
        too_large = path.stat().st_size > MAX_BYTES
        with path.open("rb") as file:
            content = b"" if too_large else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise _MalformedError(error.strerror, "Check the path.") from None
    if too_large or len(content) > MAX_BYTES:
        raise _MalformedError("it is over the limit of 1 GiB", "Split it, or drop unused columns.")
    if not content or content.isspace():
        raise _MalformedError("it is empty", "Check that the export finished.")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise _MalformedError("it is a workbook or an archive", "Save or unpack it as CSV.")
    return content


def _as_utf8(content: bytes, path: Path) -> bytes:
    """The text with plain line ends, and without a byte-order mark or a closing code fence."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", errors="replace").encode()
    if b"\0" in content:
        line = content.count(b"\n", 0, content.index(b"\0")) + 1
        raise _MalformedError(f"line {line} has a NUL byte", "Save it as UTF-8 CSV or JSON Lines.")
    try:
        content.decode()
    except UnicodeDecodeError:
        logger.warning("%s is not UTF-8. Reading it as Windows-1252, as Excel saves it.", path)
        content = content.decode("cp1252", errors="replace").encode()
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content.removeprefix(codecs.BOM_UTF8).rstrip().removesuffix(b"\n```")


def _clean(cells: "pd.Series[str]") -> "pd.Series[str]":
    cells = cells.astype("str").fillna("").str.strip()
    return cells if cells.str.isascii().all() else cells.str.normalize("NFC")


@lru_cache(maxsize=1024)
def _column_name(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().casefold())


def _locate(
    headings: Iterable[str], required: Sequence[str], wanted: Sequence[str]
) -> dict[str, int]:
    """The position of each wanted column that is there."""
    names = [_column_name(heading) for heading in headings]
    if missing := [name for name in required if name not in names]:
        found = ", ".join(repr(name[:40]) for name in names[:12])
        raise _MalformedError(
            f"it has no column named {' or '.join(missing)} (found {found})",
            f"Give it the columns {', '.join(required)}.",
        )
    if repeated := [name for name in wanted if names.count(name) > 1]:
        raise _MalformedError(f"it has two columns named {repeated[0]}", "Remove one of them.")
    return {name: names.index(name) for name in wanted if name in names}


def _read_csv(content: bytes, required: Sequence[str], wanted: Sequence[str]) -> pd.DataFrame:
    rows_above, separator, headings = _find_header(content, required)
    positions = _locate(headings, required, wanted)
    stream = io.BytesIO(content)
    for _ in range(rows_above):
        stream.readline()
    body = content[stream.tell() :]
    cells = _parse_plain_csv(body, separator, len(headings))
    if cells is None:
        cells = _parse_any_csv(body, separator, len(headings), rows_above)
    table = pd.DataFrame({name: cells.iloc[:, position] for name, position in positions.items()})
    table.index += rows_above + 1
    return table[(table != table.iloc[0]).any(axis="columns")]  # Joined files repeat the header.


def _parse_plain_csv(body: bytes, separator: str, width: int) -> pd.DataFrame | None:
    """Arrow is several times faster, but refuses short rows and misreads untidy quotes."""
    if b'"' in body:
        return None
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string())),
        )
    except pyarrow.ArrowInvalid:
        return None
    return pd.DataFrame(table.to_pandas())


def _parse_any_csv(body: bytes, separator: str, width: int, rows_above: int) -> pd.DataFrame:
    try:
        cells = pd.read_csv(
            io.BytesIO(body),
            sep=separator,
            names=range(width + 1),  # The spare column catches what overflows the header.
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise _explain(error, rows_above) from None
    if len(overflowing := cells.index[_clean(cells[width]) != ""]):
        raise _too_many_cells(rows_above + overflowing[0] + 1)
    return cells


def _find_header(content: bytes, required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line, and its separator, that names the most of the required columns."""
    lines = islice(io.BytesIO(content), MAX_ROWS_ABOVE_HEADER + 1)
    candidates = [
        (number, separator, _split(line, separator))
        for number, line in enumerate(lines)
        for separator in SEPARATORS
        if line.strip()
    ]

    def fit(candidate: tuple[int, str, list[str]]) -> tuple[int, bool]:
        headings = candidate[2]
        return len(set(required).intersection(map(_column_name, headings))), len(headings) > 1

    if not candidates:
        raise _MalformedError("it starts with no header", "Name the columns in its first row.")
    return max(candidates, key=fit)


def _split(line: bytes, separator: str) -> list[str]:
    text = line[: csv.field_size_limit()].decode(errors="ignore")
    return next(csv.reader([text], delimiter=separator, skipinitialspace=True))


def _explain(error: pd.errors.ParserError, rows_above: int) -> _MalformedError:
    if match := re.search(r"fields in line (\d+)", str(error)):
        return _too_many_cells(rows_above + int(match[1]))
    if match := re.search(r"inside string starting at row (\d+)", str(error)):
        row = rows_above + int(match[1]) + 1
        return _MalformedError(f"row {row} opens a quote that never closes", "Close the quote.")
    return _MalformedError("it is not valid CSV", "Save it again as UTF-8 CSV.")


def _too_many_cells(row: int) -> _MalformedError:
    return _MalformedError(
        f"row {row} has more cells than the header", "Put quotes around text that has a separator."
    )


def _read_json(content: bytes, required: Sequence[str], wanted: Sequence[str]) -> pd.DataFrame:
    numbers, rows = [], []
    headings: dict[str, None] = {}
    for number, record in _json_records(content):
        if not isinstance(record, dict):
            raise _MalformedError(f"row {number} is not a JSON object", "Correct or remove it.")
        named = {_column_name(key): value for key, value in record.items()}
        headings.update(dict.fromkeys(named))
        numbers.append(number)
        rows.append(tuple([_as_text(named.get(name)) for name in wanted]))
    table = pd.DataFrame(rows, index=numbers, columns=list(wanted))
    return table[list(_locate(headings, required, wanted))]


def _json_records(content: bytes) -> Iterator[tuple[int, object]]:
    if re.match(rb"\s*\[", content):
        records = _parse_json(content, first_line=1)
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
        raise _MalformedError(
            f"line {line} is not valid JSON ({cause})", "Write one JSON object on each line."
        ) from None


def _as_text(value: object) -> str:
    if isinstance(value, str):
        # JSON can spell half of a surrogate pair, which is not text.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else json.dumps(value)


def _read_parquet(content: bytes, required: Sequence[str], wanted: Sequence[str]) -> pd.DataFrame:
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        headings = file.schema_arrow.names
        columns = {
            name: file.read([headings[position]]).column(0).cast(pyarrow.string()).to_pandas()
            for name, position in _locate(headings, required, wanted).items()
        }
    except (pyarrow.ArrowException, OSError) as error:
        raise _MalformedError(
            f"it is not a Parquet file of plain columns ({str(error).rstrip('.')})",
            "Export it again.",
        ) from None
    table = pd.DataFrame(columns)
    table.index += 1
    return table

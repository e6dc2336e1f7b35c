"""Finding a known layout among a table's headings."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

MAX_COLUMNS = 16_384  # As in a spreadsheet.


class Columns(NamedTuple):
    """One way in which a kind of table is laid out."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()


class MalformedError(Exception):
    """The cause and the remedy, from code that does not know the file's name."""


@lru_cache(maxsize=1024)
def column_name(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().casefold())


def locate(headings: Iterable[str], layouts: Sequence[Columns]) -> tuple[Columns, dict[str, int]]:
    """The first layout that is all there, and the position of each of its columns."""
    names = [column_name(heading) for heading in headings]
    layout = max(layouts, key=lambda each: share_found(each, names))
    if missing := [name for name in layout.required if name not in names]:
        found = ", ".join(repr(name[:40]) for name in names[:12])
        raise MalformedError(
            f"it has no column named {' or '.join(missing)} (found {found})",
            f"Give it the columns {', '.join(layout.required)}.",
        )
    wanted = [name for name in (*layout.required, *layout.optional) if name in names]
    if repeated := [name for name in wanted if names.count(name) > 1]:
        raise MalformedError(f"it has two columns named {repeated[0]}", "Remove one of them.")
    return layout, {name: names.index(name) for name in wanted}


def share_found(layout: Columns, names: Iterable[str]) -> float:
    return len(set(layout.required).intersection(names)) / len(layout.required)


def require_within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise MalformedError(
            f"it is over the limit of {limit:,} {what}", "Split it, or use a part."
        )

"""The conversations that a model is tested on: Corral's own, or an operator's file."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from pydantic import ValidationError

from corral.basics.columns import Columns
from corral.basics.documents import describe_problems
from corral.basics.errors import RefusedError
from corral.basics.values import Value
from corral.chat.conversation import Conversation
from corral.checks.layouts import LAYOUTS, Cells

if TYPE_CHECKING:
    from pandas import DataFrame

OWN_FILE = Path(__file__).with_name("conversations.jsonl")
MAX_ROWS = 100_000
_MAX_PROBLEMS = 10

Row = TypeVar("Row")


class Case(Value):
    category: str
    conversation: Conversation
    """It ends with a turn of the user's."""

    @property
    def message(self) -> str:
        return self.conversation.chat_history[-1].message


def load_cases(file: str = "") -> list[Case]:
    """Those in `file`, or else Corral's own."""
    return read_cases(Path(file), lambda case, cells: case) if file else list(_own_cases())


@cache
def _own_cases() -> list[Case]:
    """Every deploy reads them, so they do without pandas, which takes most of a second to load."""
    rows = map(json.loads, OWN_FILE.read_bytes().splitlines())
    cells = (row | {"chat_history": json.dumps(row.get("chat_history", []))} for row in rows)
    return [_case(each, next(iter(LAYOUTS))) for each in cells]


def read_cases(
    path: Path,
    make: Callable[[Case, Cells], Row],
    more_columns: tuple[str, ...] = (),
    max_rows: int = MAX_ROWS,
    page: str = "checks",
) -> list[Row]:
    """What `make` makes of each row. It raises ValueError for one that it cannot use."""
    from corral.basics.table_files import read_table

    layouts = {each._replace(optional=each.optional + more_columns): each for each in LAYOUTS}
    layout, table = read_table(path, list(layouts), max_rows)

    def read(cells: Cells) -> Row:
        filled = {name: cell for name, cell in cells.items() if cell}
        return make(_case(filled, layouts[layout]), filled)

    remedy = f"Correct them; docs/{page}.md describes the columns."
    return read_rows(table, read, f"{path} has rows that cannot be used:", remedy)


def read_rows(
    table: "DataFrame", read: Callable[[Cells], Row], message: str, remedy: str
) -> list[Row]:
    """What `read` makes of each row's conversation, or a refusal that lists the bad rows."""
    rows, problems = [], []
    for number, row in table.to_dict("index").items():
        try:
            rows.append(read({str(name): cell for name, cell in row.items()}))
        except ValidationError as error:
            described = describe_problems(Conversation, error.errors())
            problems += [f"row {number}: {problem}" for problem in described]
        except ValueError as error:
            problems.append(f"row {number}: {error}")
    if problems:
        more = len(problems) - _MAX_PROBLEMS
        listed = problems[:_MAX_PROBLEMS] + [f"and {more} more"] * (more > 0)
        raise RefusedError(message, remedy, listed)
    return rows


def draw(cases: Sequence[Case], count: int) -> list[Case]:
    """From each category in turn, and always the same, so that models' scores compare."""
    by_category = defaultdict(list)
    for case in cases:
        by_category[case.category].append(case)
    return [case for each in zip_longest(*by_category.values()) for case in each if case][:count]


def _case(cells: Cells, layout: Columns) -> Case:
    conversation = Conversation.model_validate(LAYOUTS[layout](cells))
    if not (conversation.chat_history and conversation.chat_history[-1].is_user):
        raise ValueError("it needs a message, or a history that ends with a turn of the user's")
    category = cells.get("category", "uncategorized").casefold()
    return Case(category=category, conversation=conversation)

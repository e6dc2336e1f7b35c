"""The conversations that a model is tested on: Corral's own, or an operator's file."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from pydantic import ValidationError

from corral.basics.columns import Columns
from corral.basics.documents import describe_problems
from corral.basics.errors import RefusedError
from corral.basics.table_files import read_table
from corral.basics.values import Value
from corral.chat.conversation import Conversation
from corral.checks.layouts import LAYOUTS, Cells

OWN_FILE = Path(__file__).with_name("conversations.jsonl")
MAX_ROWS = 100_000
_MAX_PROBLEMS = 10


class Case(Value):
    category: str
    conversation: Conversation
    """It ends with a turn of the user's."""

    @property
    def message(self) -> str:
        return self.conversation.chat_history[-1].message


def load_cases(file: str = "") -> list[Case]:
    path = Path(file) if file else OWN_FILE
    layout, table = read_table(path, list(LAYOUTS), MAX_ROWS)
    cases, problems = [], []
    for number, row in table.to_dict("index").items():
        try:
            cases.append(_case({str(name): cell for name, cell in row.items() if cell}, layout))
        except ValidationError as error:
            described = describe_problems(Conversation, error.errors())
            problems += [f"row {number}: {problem}" for problem in described]
        except ValueError as error:
            problems.append(f"row {number}: {error}")
    if problems:
        more = len(problems) - _MAX_PROBLEMS
        raise RefusedError(
            f"{path} has rows that are not conversations:",
            "Correct them; docs/checks.md describes the columns.",
            problems[:_MAX_PROBLEMS] + [f"and {more} more"] * (more > 0),
        )
    return cases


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

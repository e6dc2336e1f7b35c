"""The conversations that a model is tested on: Corral's own, or an operator's file."""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from pydantic import ValidationError

from corral.basics.documents import describe_problems
from corral.basics.errors import RefusedError
from corral.basics.table_files import read_table
from corral.basics.values import Value
from corral.chat.conversation import Conversation

OWN_FILE = Path(__file__).with_name("conversations.jsonl")
MAX_ROWS = 100_000
_MAX_PROBLEMS = 10
_COLUMNS = ("category", *Conversation.model_fields)


class Case(Value):
    category: str
    conversation: Conversation
    """It ends with a turn of the user's."""

    @property
    def message(self) -> str:
        return self.conversation.chat_history[-1].message


def load_cases(file: str = "") -> list[Case]:
    """A row's last user turn is its `message`, or else the end of its `chat_history`."""
    path = Path(file) if file else OWN_FILE
    try:
        table = read_table(path, ["message"], _COLUMNS)
    except RefusedError as without_message:
        try:
            table = read_table(path, ["chat_history"], [c for c in _COLUMNS if c != "chat_history"])
        except RefusedError:
            raise without_message from None
    if len(table) > MAX_ROWS:
        raise RefusedError(f"{path} is over the limit of {MAX_ROWS:,} rows.", "Use a sample of it.")
    cases, problems = [], []
    for number, row in table.to_dict("index").items():
        try:
            cases.append(_case({str(name): cell for name, cell in row.items() if cell}))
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


def _case(cells: dict[str, str]) -> Case:
    try:
        history = json.loads(cells.pop("chat_history", "[]"))
    except (ValueError, RecursionError):
        history = None
    if not isinstance(history, list):
        raise ValueError('chat_history must be JSON, as in [{"sender": "user", "message": "Hi"}]')
    if message := cells.pop("message", ""):
        history.append({"sender": "user", "message": message})
    category = cells.pop("category", "uncategorized").casefold()
    conversation = Conversation.model_validate({**cells, "chat_history": history})
    if not history or not conversation.chat_history[-1].is_user:
        raise ValueError("it needs a message, or a chat_history that ends with the sender `user`")
    return Case(category=category, conversation=conversation)

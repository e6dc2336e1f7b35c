"""Reading tasks from a file: conversations, each with what its reply must have."""

import json
import re
from contextlib import suppress
from pathlib import Path

from corral.checks.conversations import Case, read_cases
from corral.checks.layouts import Cells
from corral.qualification.task import Task, has_words

MAX_TASKS = 10_000
_USUAL_TOKENS, _MOST_TOKENS = 256, 32_768
_ANSWER_COLUMNS = "answer", "answers", "expected"
_MAX_PATTERN_CHARACTERS = 1000


def load_tasks(path: Path) -> list[Task]:
    """A repeated row is taken once, since it is no further evidence."""
    columns = (*_ANSWER_COLUMNS, "pattern", "max_tokens")
    return list(dict.fromkeys(read_cases(path, _task, columns, MAX_TASKS, "qualification")))


def _task(case: Case, cells: Cells) -> Task:
    answers = [each for name in _ANSWER_COLUMNS if name in cells for each in _listed(cells[name])]
    if not (answers or "pattern" in cells):
        raise ValueError("it needs an answer or a pattern")
    if wordless := [each for each in answers if not has_words(each)]:
        raise ValueError(f"the answer {wordless[0]!r:.40} has no word or number; use a pattern")
    return Task(
        category=case.category,
        conversation=case.conversation,
        answers=answers,
        pattern=_checked(cells.get("pattern", "")),
        max_tokens=_tokens(cells.get("max_tokens", str(_USUAL_TOKENS))),
    )


def _listed(cell: str) -> list[str]:
    """A JSON list, or alternatives between bars."""
    try:
        listed = json.loads(cell) if cell.startswith("[") else None
    except (ValueError, RecursionError):
        listed = None
    return [str(each).strip() for each in (cell.split("|") if listed is None else listed)]


def _checked(pattern: str) -> str:
    if len(pattern) > _MAX_PATTERN_CHARACTERS:
        raise ValueError(f"a pattern may have at most {_MAX_PATTERN_CHARACTERS:,} characters")
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"the pattern is no regular expression ({error})") from error
    return pattern


def _tokens(cell: str) -> int:
    """As a spreadsheet may write it, except that 1.000 could be one or a thousand."""
    with suppress(ValueError):
        number = float(re.sub(r"[,\s](?=\d{3}$)", "", cell))
        if number.is_integer() and 1 <= number <= _MOST_TOKENS and not cell[:-3].endswith("."):
            return int(number)
    raise ValueError(f"max_tokens is {cell!r:.40}; write a whole number up to {_MOST_TOKENS}")

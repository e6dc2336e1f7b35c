"""Reading a table of battles in any of the known layouts."""

import hashlib
import logging
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from corral.arena.layouts import LAYOUTS, NO_VERDICT
from corral.basics.errors import RefusedError
from corral.basics.table_files import read_table
from corral.basics.table_writing import ESCAPED_FORMULA

COLUMNS = ("model_a", "model_b", "winner")
MAX_NAME_LENGTH = 200
MAX_PROBLEMS_SHOWN = 20
MAX_ROWS = 2_000_000
_WINNERS = {"modela": "a", "a": "a", "modelb": "b", "b": "b"} | dict.fromkeys(
    ("tie", "bothbad", "tiebothbad", "tieinconsistent"), "tie"
)

Check = tuple["pd.Series[bool]", str]
"""The rows that have a problem, and its description, with a row's cells as placeholders."""

logger = logging.getLogger(__name__)


def read_battles(path: Path, known: Collection[str] | None = None) -> pd.DataFrame:
    """The file's battles by row number: model_a, model_b, winner (a, b or tie), battle_id, voter.

    The last two may be "". A row that repeats an earlier one's battle_id is left out. If `known`
    is given, every model must be in it.
    """
    layout, cells = read_table(path, list(LAYOUTS), MAX_ROWS)
    cells = _judged(path, LAYOUTS[layout](cells))
    for name in ("battle_id", "voter"):
        cells[name] = as_key(cells[name]) if name in cells else ""
    spelling = _spellings({*cells["model_a"].unique(), *cells["model_b"].unique()})
    battles = cells.assign(
        model_a=_translate(cells["model_a"], spelling.__getitem__),
        model_b=_translate(cells["model_b"], spelling.__getitem__),
        winner=_translate(cells["winner"], _winner),
    )
    named = battles[battles["battle_id"] != ""]
    repeats = named["battle_id"].duplicated()
    checks = [
        *_check_models(battles, known),
        (battles["winner"] == "", "the winner {winner} is not model_a, model_b, tie or both_bad"),
        *_check_ids(named, repeats),
        *_check_key(battles["voter"][battles["voter"] != ""], "voter"),
    ]
    refuse_rows(path, cells, checks)
    if repeats.any():
        logger.info("Left out %s rows that repeat an earlier battle_id.", f"{repeats.sum():,}")
        return battles.drop(index=named.index[repeats])
    return battles


def with_every_id(battles: pd.DataFrame) -> pd.DataFrame:
    """Name each battle that has no id after the content that it came with, and its place there.

    So identical rows stay separate votes, while the same content gets the same ids again, under
    any file name and in any format.
    """
    unnamed = battles[battles["battle_id"] == ""]
    digest = hashlib.sha256()
    for column in battles if (battles["voter"] != "").any() else battles.drop(columns="voter"):
        digest.update("\0".join(battles[column].tolist()).encode() + b"\0\0")
    prefix = f"file-{digest.hexdigest()[:20]}"
    battles = battles[["battle_id", *COLUMNS, "voter"]]
    battles.loc[unnamed.index, "battle_id"] = [f"{prefix}-{n:09d}" for n in range(len(unnamed))]
    return battles


def as_key(cells: "pd.Series[str]") -> "pd.Series[str]":
    """An id or a voter, without what a spreadsheet, or an export for one, has added."""
    altered = cells.str.endswith(".0") | cells.str.startswith("'")  # Far quicker than a pattern.
    keys = cells[altered].str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return cells.mask(altered, keys.str.replace(ESCAPED_FORMULA, r"\1", regex=True))


def results(battles: pd.DataFrame) -> "pd.Series[str]":
    """A text for each battle that is the same whichever model is on which side."""
    a, b, winner = (battles[column].astype("str") for column in COLUMNS)
    a_first = (winner == "a") | ((winner != "b") & (a < b))
    verb = winner.replace({"a": "beat", "b": "beat"})
    return a.where(a_first, b) + " " + verb + " " + b.where(a_first, a)


def refuse_rows(path: Path, cells: pd.DataFrame, checks: Iterable[Check]) -> None:
    """Refuse the whole file if any check finds a row."""
    found = [(rows.index[rows], text) for rows, text in checks]
    if not (count := sum(len(rows) for rows, _ in found)):
        return
    first = sorted((row, text) for rows, text in found for row in rows[:MAX_PROBLEMS_SHOWN])
    lines = [
        f"row {int(row)}: " + text.format_map({name: repr(cells[name][row][:60]) for name in cells})
        for row, text in first[:MAX_PROBLEMS_SHOWN]
    ]
    if count > len(lines):
        lines.append(f"... and {count - len(lines):,} more")
    problems = "a problem" if count == 1 else f"{count:,} problems"
    raise RefusedError(
        f"{path} has {problems}, so none of it was used:",
        "Correct or remove those rows and try again.",
        lines,
    )


def _judged(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    if not (unjudged := cells["winner"] == NO_VERDICT).any():
        return cells
    if unjudged.all():
        raise RefusedError(f"No battle of {path} has a verdict.", "Check that its judge ran.")
    logger.warning("Left out %s battles that have no verdict.", f"{unjudged.sum():,}")
    return cells[~unjudged].copy()


def _spellings(names: Collection[str]) -> dict[str, str]:
    """Names that differ only in letter case are one model, and a submission id is in lower case."""
    usual = {name.casefold(): name for name in sorted(names)}
    return {
        name: name.lower() if re.search(r"_\d{5}_[vV]\d+$", name) else usual[name.casefold()]
        for name in names
    }


def _winner(text: str) -> str:
    return _WINNERS.get(re.sub(r"[\s_()-]", "", text.casefold()), "")


def _translate(cells: "pd.Series[str]", translation: Callable[[str], str]) -> "pd.Series[str]":
    """Like `cells.map`, but calls `translation` once for each distinct value."""
    numbers, values = cells.factorize()
    translated = pd.array([translation(value) for value in values], dtype="str")
    return pd.Series(translated.take(np.asarray(numbers)), index=cells.index)


def _check_models(battles: pd.DataFrame, known: Collection[str] | None) -> Iterable[Check]:
    for side in ("model_a", "model_b"):
        names = battles[side]
        yield names == "", f"{side} is empty"
        if known is not None:
            yield ~names.isin(["", *known]), f"{side} {{{side}}} is not a known submission"
        else:
            yield names.str.len() > MAX_NAME_LENGTH, f"{side} is over {MAX_NAME_LENGTH} characters"
    yield (battles["model_a"] == battles["model_b"]) & (names != ""), "{model_a} battles itself"


def _check_key(keys: "pd.Series[str]", name: str) -> Iterable[Check]:
    yield keys.str.len() > MAX_NAME_LENGTH, f"{name} is over {MAX_NAME_LENGTH} characters"
    yield keys.str.contains("\0", regex=False), f"{name} {{{name}}} has a NUL character"
    yield (
        keys.str.fullmatch(r"\d([.,]\d+)?[eE]\+\d\d+"),
        f"a spreadsheet has rounded the {name} {{{name}}}; format the column as text",
    )


def _check_ids(named: pd.DataFrame, repeats: "pd.Series[bool]") -> Iterable[Check]:
    yield from _check_key(ids := named["battle_id"], "battle_id")
    if repeats.any():
        is_new = ~pd.DataFrame({"id": ids, "result": results(named)}).duplicated()
        yield repeats & is_new, "an earlier row has the battle_id {battle_id} and another result"

"""Reading a table of battles in any of the known layouts."""

import hashlib
import logging
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from corral.arena.layouts import LAYOUTS, NO_BATTLE, NO_VERDICT
from corral.arena.voters import VOTER_COLUMNS, voter_column, without_models
from corral.basics.errors import RefusedError
from corral.basics.table_files import read_table
from corral.basics.table_writing import ESCAPED_FORMULA

COLUMNS = ("model_a", "model_b", "winner")
MAX_NAME_LENGTH = 200
MAX_PROBLEMS_SHOWN = 20
MAX_ROWS = 2_000_000
_WINNERS = {
    **dict.fromkeys(("modela", "a", "left", "leftvote"), "a"),
    **dict.fromkeys(("modelb", "b", "right", "rightvote"), "b"),
    **dict.fromkeys(("tie", "draw", "tievote", "tieinconsistent"), "tie"),
    **dict.fromkeys(("bothbad", "tiebothbad", "bothbadvote"), "tie"),
}
_BLINDNESS = {
    **dict.fromkeys(("", "true", "t", "yes", "y", "1", "1.0"), "blind"),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), "named"),
}
_LEFT_OUT = {
    NO_BATTLE: "rows that compare no two models",
    NO_VERDICT: "battles that have no verdict",
}

Check = tuple["pd.Series[bool]", str]
"""The rows that have a problem, and its description, with a row's cells as placeholders."""

logger = logging.getLogger(__name__)


def read_battles(path: Path, known: Collection[str] | None = None) -> pd.DataFrame:
    """Those of `read_votes` that count."""
    votes = read_votes(path, known)
    return votes[votes["is_blind"]]


def read_votes(path: Path, known: Collection[str] | None = None) -> pd.DataFrame:
    """By row number: model_a, model_b, winner (a, b or tie), battle_id, voter and is_blind.

    An id or a voter may be "". A row that repeats an earlier one's battle_id is left out. If
    `known` is given, every model must be in it. A vote that was not blind is not checked.
    """
    layout, cells = read_table(path, list(LAYOUTS), MAX_ROWS)
    cells = _judged(path, LAYOUTS[layout](cells))
    who = voter_column(cells)
    for name in ("battle_id", who):
        cells[name] = as_key(cells[name]) if name in cells else ""
    is_blind = _blind(path, cells)
    spelling = _spellings({*cells["model_a"].unique(), *cells["model_b"].unique()})
    unread = {*VOTER_COLUMNS, "anony"} - {who}
    votes = cells.drop(columns=list(unread), errors="ignore").rename(columns={who: "voter"})
    votes = votes.assign(
        model_a=_translate(cells["model_a"], spelling.__getitem__),
        model_b=_translate(cells["model_b"], spelling.__getitem__),
        winner=_translate(cells["winner"], _winner),
        voter=without_models(cells[who], who, spelling),
        is_blind=is_blind,
    )
    if "winner" in layout.required:
        votes["winner"] = _with_named_winners(path, cells, votes, spelling)
    battles = votes[is_blind]
    named = battles[battles["battle_id"] != ""]
    repeats = named["battle_id"].duplicated()
    checks = [
        *_check_models(battles, known),
        (battles["winner"] == "", "the winner {winner} is not model_a, model_b, tie or both_bad"),
        *_check_ids(named, repeats),
        *_check_key(battles["voter"][battles["voter"] != ""], who),
    ]
    refuse_rows(path, cells, checks)
    if repeats.any():
        logger.info("Left out %s rows that repeat an earlier battle_id.", f"{repeats.sum():,}")
        return votes.drop(index=named.index[repeats])
    return votes


def with_every_id(votes: pd.DataFrame) -> pd.DataFrame:
    """The blind votes. Each without an id is named after the file's content, and its place there.

    So identical rows stay separate votes, while the same content gets the same ids again, under
    any file name and in any format. The other votes have a part in that, since 0.1.0 counted them.
    """
    unnamed = votes[votes["battle_id"] == ""]
    digest = hashlib.sha256()
    unhashed = ["is_blind"] if (votes["voter"] != "").any() else ["is_blind", "voter"]
    for column in votes.drop(columns=unhashed):
        digest.update("\0".join(votes[column].tolist()).encode() + b"\0\0")
    prefix = f"file-{digest.hexdigest()[:20]}"
    battles = votes[["battle_id", *COLUMNS, "voter"]]
    battles.loc[unnamed.index, "battle_id"] = [f"{prefix}-{n:09d}" for n in range(len(unnamed))]
    return battles[votes["is_blind"]]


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
    if not (unjudged := cells["winner"].isin(_LEFT_OUT)).any():
        return cells
    counts = cells["winner"][unjudged].value_counts().items()
    left_out = " and ".join(f"{count:,} {_LEFT_OUT[str(why)]}" for why, count in counts)
    if unjudged.all():
        raise RefusedError(f"{path} has only {left_out}.", "Check that its votes are in it.")
    logger.warning("Left out %s.", left_out)
    return cells[~unjudged].copy()


def _blind(path: Path, cells: pd.DataFrame) -> "pd.Series[bool]":
    """A vote is taken to be blind unless the file says otherwise."""
    if "anony" not in cells:
        return pd.Series(True, index=cells.index)
    told = _translate(cells["anony"], lambda text: _BLINDNESS.get(text.casefold(), ""))
    refuse_rows(path, cells, [(told == "", "anony is {anony}, not true or false")])
    if (is_named := told == "named").all():
        raise RefusedError(
            f"No vote of {path} was blind: its voters saw the models' names.",
            "To count them all the same, give only model_a, model_b, winner and voter.",
        )
    if is_named.any():
        logger.warning("Left out %s votes that were not blind.", f"{is_named.sum():,}")
    return ~is_named


def _with_named_winners(
    path: Path, cells: pd.DataFrame, votes: pd.DataFrame, spelling: Mapping[str, str]
) -> "pd.Series[str]":
    """A winner may be a model's own name. That may also be the word for a side, such as "b"."""
    models = {name.casefold(): usual for name, usual in spelling.items() if name}
    sides, names = (
        votes["winner"],
        _translate(cells["winner"], lambda it: models.get(it.casefold(), "")),
    )
    if not (is_model := names != "").any():
        return sides
    by_name = pd.Series("", index=votes.index, dtype="str")
    for side in "ab":
        by_name = by_name.mask(is_model & (names == votes[f"model_{side}"]), side)
    if ((by_name != "") | (sides == "tie")).all():
        is_plain = cells["winner"].isin(COLUMNS[:2])
        differs = (sides != "") & (by_name != "") & (sides != by_name) & ~is_plain
        problem = "the winner {winner} may mean a side or that model; write model_a or model_b"
        refuse_rows(path, cells, [(differs, problem)])
    return sides.mask(sides == "", by_name)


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

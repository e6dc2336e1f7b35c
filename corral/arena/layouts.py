"""The published layouts of battles, each mapped to LMArena's `model_a`, `model_b` and `winner`.

A mapping leaves a verdict that it does not know as it is, for the reader to refuse by its row.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress

import pandas as pd

from corral.basics.columns import Columns

NO_VERDICT = "no verdict"
"""For a battle whose judge failed, which published files keep."""

# All but the first two are read only to tell apart two files of the same pairs and outcomes.
_IDS = ("battle_id", "voter", "id", "question_id", "timestamp", "tstamp")
_ONE_HOT = {"winner_model_a": "a", "winner_model_b": "b", "winner_tie": "tie"}


def _battles(cells: pd.DataFrame, a: str, b: str, winner: "pd.Series[str]") -> pd.DataFrame:
    return cells.rename(columns={a: "model_a", b: "model_b"}).assign(winner=winner)


def _kaggle(cells: pd.DataFrame) -> pd.DataFrame:
    winner = pd.Series("", index=cells.index)
    for column, side in _ONE_HOT.items():
        winner += cells[column].str.fullmatch(r"(?i)1([.,]0)?|true").map({True: side, False: ""})
    return _battles(cells, "model_a", "model_b", winner)


def _evalica(cells: pd.DataFrame) -> pd.DataFrame:
    winner = cells["winner"].str.casefold().replace({"left": "a", "right": "b"})
    return _battles(cells, "left", "right", winner)


def _alpaca_eval(cells: pd.DataFrame) -> pd.DataFrame:
    """A preference runs from 1, for the first, to 2. Older files have 0 for a tie."""

    def winner(text: str) -> str:
        with suppress(ValueError):
            if (preference := float(text.replace(",", "."))) in (0, 1.5):
                return "tie"
            if 1 <= preference <= 2:
                return "a" if preference < 1.5 else "b"
        return NO_VERDICT if text in ("", "NaN") else text

    return _battles(cells, "generator_1", "generator_2", cells["preference"].map(winner))


def _mt_bench(cells: pd.DataFrame) -> pd.DataFrame:
    """The judge sees each pair both ways round, and two different verdicts are a tie."""
    sides = {"model_1": "a", "model_2": "b", "tie": "tie", "error": NO_VERDICT}

    def winner(first: str, second: str) -> str:
        verdicts = {sides.get(text.casefold()) for text in (first, second)}
        if None in verdicts:
            return f"{first}, {second}"
        return (
            NO_VERDICT if NO_VERDICT in verdicts else "tie" if len(verdicts) > 1 else str(*verdicts)
        )

    winners = map(winner, cells["g1_winner"], cells["g2_winner"])
    return _battles(cells, "model_1", "model_2", pd.Series(list(winners), index=cells.index))


def _arena_hard(cells: pd.DataFrame) -> pd.DataFrame:
    """Each game is a battle. A is the baseline in a row's first, and the model in its second."""
    games = cells["games"].map(_scores).explode()
    turn = games.groupby(level=0).cumcount()
    sides = {
        "A>B": "ab",
        "B<A": "ab",
        "B>A": "ba",
        "A<B": "ba",
        "A=B": ("tie",) * 2,
        "B=A": ("tie",) * 2,
    }
    winners = [
        sides[score][n % 2] if score in sides else score
        for score, n in zip(games, turn, strict=True)
    ]
    battles = cells.loc[games.index].drop(columns="games")
    battles.index = pd.Index(games.index + turn / (turn + 1))  # Unique, and rounds down to its row.
    return _battles(battles, "baseline", "model", pd.Series(winners, index=battles.index))


def _scores(games: str) -> list[str]:
    try:
        scores = [(game or {}).get("score") or "" for game in json.loads(games)] or [""]
        return [re.sub(r"([<>])\1", r"\1", score.upper()) or NO_VERDICT for score in scores]
    except (ValueError, TypeError, AttributeError, RecursionError):
        return [games]


LAYOUTS: dict[Columns, Callable[[pd.DataFrame], pd.DataFrame]] = {
    Columns(("model_a", "model_b", "winner"), _IDS): lambda cells: cells,
    Columns(("model_a", "model_b", *_ONE_HOT), _IDS): _kaggle,
    Columns(("left", "right", "winner"), _IDS): _evalica,
    Columns(("generator_1", "generator_2", "preference"), (*_IDS, "instruction")): _alpaca_eval,
    Columns(("model_1", "model_2", "g1_winner", "g2_winner"), (*_IDS, "turn")): _mt_bench,
    Columns(("baseline", "model", "games"), ("uid", "question_id")): _arena_hard,
}

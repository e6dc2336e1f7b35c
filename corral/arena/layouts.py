"""The published layouts of battles, each mapped to LMArena's `model_a`, `model_b` and `winner`.

A mapping leaves a verdict that it does not know as it is, for the reader to refuse by its row.
"""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pandas as pd

from corral.arena.voters import VOTER_COLUMNS
from corral.basics.columns import Columns

NO_VERDICT = "no verdict"
"""For a battle whose judge failed, which published files keep."""
NO_BATTLE = "no battle"
"""For a log's other events, and for a rating of one reply alone."""

# The last four are read only to tell apart two files of the same pairs and outcomes.
_IDS = ("battle_id", "voter", "id", "question_id", "timestamp", "tstamp")
_OF_PEOPLE = ("battle_id", *VOTER_COLUMNS, *_IDS[2:], "anony")
_FASTCHAT_VOTES = {"leftvote": "a", "rightvote": "b", "tievote": "tie", "bothbad_vote": "tie"}
_FEEDBACK = ("rating", "model_id", "sibling_model_ids")
_ONE_HOT = {"winner_model_a": "a", "winner_model_b": "b", "winner_tie": "tie"}


def _battles(cells: pd.DataFrame, a: str, b: str, winner: "pd.Series[str]") -> pd.DataFrame:
    return cells.rename(columns={a: "model_a", b: "model_b"}).assign(winner=winner)


def _kaggle(cells: pd.DataFrame) -> pd.DataFrame:
    winner = pd.Series("", index=cells.index)
    for column, side in _ONE_HOT.items():
        winner += cells[column].str.fullmatch(r"(?i)1([.,]0)?|true").map({True: side, False: ""})
    return _battles(cells, "model_a", "model_b", winner)


def _evalica(cells: pd.DataFrame) -> pd.DataFrame:
    return _battles(cells, "left", "right", cells["winner"])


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


def _fastchat(cells: pd.DataFrame) -> pd.DataFrame:
    """`models` is what the voter saw, and `states` has the models themselves."""

    def battle(event: dict[Any, str]) -> dict[str, str]:
        if not (winner := _FASTCHAT_VOTES.get(event["type"].casefold())):
            return {"winner": NO_BATTLE}
        try:
            shown = [(name or "").strip() for name in json.loads(event["models"])]
            states = json.loads(event.get("states") or "[{}, {}]")
            a, b = (
                (state.get("model_name") or name).strip()
                for state, name in zip(states, shown, strict=True)
            )
        except (ValueError, TypeError, AttributeError, RecursionError):
            return {"winner": f"{event['type']} of {event['models']}"}
        chat, at, address = states[0].get("conv_id"), event.get("tstamp"), event.get("ip", "")
        return {
            "model_a": a,
            "model_b": b,
            "winner": winner,
            "battle_id": f"{chat}-{at}" if chat and at else "",
            "voter": address and hashlib.sha256(address.encode()).hexdigest()[:16],
            "anony": str(shown in (["", ""], ["Model A", "Model B"]))
            if event.get("states")
            else "",
        }

    return _as_table(dict(zip(cells.index, map(battle, cells.to_dict("records")), strict=True)))


def _open_webui(cells: pd.DataFrame) -> pd.DataFrame:
    """A thumb on one reply is a battle with each other model that answered the same message."""
    cells = cells.rename(columns=lambda name: name.removeprefix("data."))
    sides = {"1": "a", "-1": "b", "0": "tie", "": NO_VERDICT}
    battles: dict[float, dict[str, str]] = {}
    for row, given in zip(cells.index, cells.to_dict("records"), strict=True):
        rating = given["rating"]
        rivals = dict.fromkeys(_siblings(given["sibling_model_ids"]))
        rivals.pop(given["model_id"], None)  # A reply that was generated again.
        battles[row] = {"winner": NO_BATTLE}
        for n, rival in enumerate(rivals):
            battles[row + n / (n + 1)] = {
                "model_a": given["model_id"],
                "model_b": rival,
                "winner": sides.get(re.sub(r"[.,]0$", "", rating), f"rated {rating}"),
                "battle_id": f"{given['id']}-{n}" if given.get("id") else "",
                "voter": given.get("user_id", ""),
                "anony": given.get("meta.arena", "") or ("false" if "meta.arena" in given else ""),
            }
    return _as_table(battles)


def _siblings(cell: str) -> list[str]:
    """A list in the JSON export, and joined by semicolons in the CSV one."""
    names = cell.split(";")
    if cell.startswith("["):
        try:
            names = [(name or "").strip() for name in json.loads(cell)]
        except (ValueError, AttributeError, RecursionError):
            return [""]  # Which is refused by its row.
    return [name.strip() for name in names if name.strip()]


def _as_table(battles: dict[float, dict[str, str]]) -> pd.DataFrame:
    columns = ["model_a", "model_b", "winner", "battle_id", "voter", "anony"]
    return pd.DataFrame(battles.values(), list(battles), columns, dtype="str").fillna("")


LAYOUTS: dict[Columns, Callable[[pd.DataFrame], pd.DataFrame]] = {
    Columns(("model_a", "model_b", "winner"), _OF_PEOPLE): lambda cells: cells,
    Columns(("model_a", "model_b", *_ONE_HOT), _OF_PEOPLE): _kaggle,
    Columns(("left", "right", "winner"), _OF_PEOPLE): _evalica,
    Columns(("generator_1", "generator_2", "preference"), (*_IDS, "instruction")): _alpaca_eval,
    Columns(("model_1", "model_2", "g1_winner", "g2_winner"), (*_IDS, "turn")): _mt_bench,
    Columns(("baseline", "model", "games"), ("uid", "question_id")): _arena_hard,
    Columns(("type", "models"), ("states", "tstamp", "ip")): _fastchat,
    Columns(_FEEDBACK, ("id", "user_id")): _open_webui,
    Columns(tuple(f"data.{it}" for it in _FEEDBACK), ("id", "user_id", "meta.arena")): _open_webui,
}

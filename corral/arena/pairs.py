"""Pairs of replies of which people preferred one: the arena's, or those in a file."""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from corral.arena.export import read_preferences
from corral.basics.columns import Columns
from corral.basics.table_files import read_table
from corral.chat.conversation import Conversation
from corral.checks.conversations import read_rows
from corral.checks.layouts import read_turn
from corral.registry.registry import Registry

MAX_PAIRS = 50_000

_LAYOUT = Columns(("chosen", "rejected"), ("prompt", "turns", "voter"))

Turns = list[dict[str, str]]

logger = logging.getLogger(__name__)


class Pair(NamedTuple):
    conversation: Conversation
    chosen: str
    rejected: str
    voter: str = ""


def arena_pairs(registry: Registry) -> list[Pair]:
    """The newest, if there are more than can be trained on."""
    table = read_preferences(registry).tail(MAX_PAIRS).fillna({"voter": ""})
    rows = table[["turns", "chosen", "rejected", "voter"]].itertuples(index=False)
    return [Pair(_conversation(list(map(read_turn, turns))), *rest) for turns, *rest in rows]


def read_pairs(path: Path) -> list[Pair]:
    """What `battles export` writes, or TRL's layouts, whose cells may be lists of messages."""
    _, table = read_table(path, [_LAYOUT], MAX_PAIRS)
    remedy = "Give each a prompt, the chosen reply and the rejected one."
    pairs = read_rows(table, _pair, f"{path} has rows that are not pairs:", remedy)
    choices = [pair for pair in pairs if pair.chosen != pair.rejected]
    if len(choices) < len(pairs):
        logger.warning("Left out %d pairs whose replies are the same.", len(pairs) - len(choices))
    return choices


def _pair(cells: Mapping[str, str]) -> Pair:
    chosen, rejected = (_turns(cells[name], "bot") for name in _LAYOUT.required)
    if not chosen:
        raise ValueError("it has no chosen reply")
    if any(turns and turns[-1]["sender"] != "bot" for turns in (chosen, rejected)):
        raise ValueError("chosen and rejected must each end with a turn of the assistant's")
    if chosen[:-1] != rejected[:-1]:
        raise ValueError("chosen and rejected differ before their last turn")
    before = chosen[:-1] or _turns(cells.get("turns") or cells.get("prompt", ""), "user")
    if not before:
        raise ValueError("it has no prompt")
    better, worse = (turns[-1]["message"] if turns else "" for turns in (chosen, rejected))
    return Pair(_conversation(before), better, worse, cells.get("voter", ""))


def _turns(cell: str, sender: str) -> Turns:
    """A list of messages, or else the text of one from `sender`. A reply may well be other JSON."""
    listed = None
    with suppress(ValueError, RecursionError):
        listed = json.loads(cell)
    first = listed[0] if isinstance(listed, list) and listed else None
    keys = set(map(str.lower, first)) if isinstance(first, dict) else set()
    if listed and ({"role", "content"} <= keys or {"from", "value"} <= keys):
        return list(map(read_turn, listed))
    return [{"sender": sender, "message": cell}] if cell else []


def _conversation(turns: Turns) -> Conversation:
    memory = "\n".join(turn["message"] for turn in turns if turn["sender"] == "system")
    history = [turn for turn in turns if turn["sender"] != "system"]
    return Conversation.model_validate({"memory": memory, "chat_history": history})

"""Battles as a file: for `battles import`, or for training a reward model."""

from pathlib import Path
from typing import Any, Literal, cast, get_args

import pandas as pd
import sqlalchemy as sa

from corral.arena.ledger import read_frame
from corral.arena.texts import forget_old_texts
from corral.basics.errors import ConflictError, RefusedError
from corral.basics.output_files import replacing
from corral.basics.table_writing import Format, write_table
from corral.basics.values import Value
from corral.chat.chat_template import as_turns
from corral.chat.conversation import Conversation
from corral.chat.prompter import DIALOGUE, format_conversation
from corral.registry.registry import Registry
from corral.registry.schema import battle_texts, battles

Layout = Literal["battles", "preferences"]

_BATTLES = (
    sa.select(
        battles.c.id.label("battle_id"),
        *battles.c["model_a", "model_b", "winner", "voter", "counted_at"],
        *battle_texts.c["conversation", "reply_a", "reply_b"],
    )
    .outerjoin(battle_texts, battle_texts.c.id == battles.c.id)
    .order_by(battles.c.counted_at, battles.c.id)
)


class Exported(Value):
    exported: int


def export_battles(registry: Registry, path: Path, layout: Layout) -> Exported:
    """Write the counted battles to a file, whose ending chooses its format."""
    if (form := path.suffix.lower()[1:]) not in get_args(Format):
        raise RefusedError(
            f"{path.name} has no known ending.", "End it in .csv, .jsonl or .parquet."
        )
    table = read_preferences(registry) if layout == "preferences" else _battles(registry)
    with replacing(path) as draft:
        write_table(table, draft, cast(Format, form))
    return Exported(exported=len(table))


def _read(registry: Registry, query: sa.Select[Any]) -> pd.DataFrame:
    forget_old_texts(registry)
    with registry.database.reading() as connection:
        return read_frame(connection, query)


def _battles(registry: Registry) -> pd.DataFrame:
    table = _read(registry, _BATTLES)
    table["winner"] = table["winner"].replace({"a": "model_a", "b": "model_b"})
    has_texts = table["conversation"].notna().any()
    return table if has_texts else table.drop(columns=["conversation", "reply_a", "reply_b"])


def read_preferences(registry: Registry) -> pd.DataFrame:
    """A tie prefers nothing, and nor does a choice between the same words."""
    is_choice = battles.c.winner != "tie", battle_texts.c.reply_a != battle_texts.c.reply_b
    if (table := _read(registry, _BATTLES.where(*is_choice))).empty:
        raise ConflictError(
            "No battle with a winner has its conversation on record.",
            "Set policy.arena.keep_conversations_days, and try again after the next votes.",
        )
    conversations = list(map(Conversation.read, table["conversation"]))
    a_won = table["winner"] == "a"
    return pd.DataFrame(
        {
            "prompt": list(map(_as_prompt, conversations)),
            "chosen": table["reply_a"].where(a_won, table["reply_b"]),
            "rejected": table["reply_b"].where(a_won, table["reply_a"]),
            "turns": list(map(as_turns, conversations)),
            "battle_id": table["battle_id"],
            "voter": table["voter"],
        }
    )


def _as_prompt(conversation: Conversation) -> str:
    formatter = DIALOGUE if conversation.memory else DIALOGUE.replace(memory_template="")
    return format_conversation(formatter, conversation).lstrip()

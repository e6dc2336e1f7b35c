"""The published layouts of conversations, each mapped to Corral's own."""

import json
import re
from collections.abc import Callable
from typing import Any

from corral.basics.columns import Columns

Cells = dict[str, str]
Fields = dict[str, Any]

_SYSTEM = ("system", "system_prompt")
_SHARED = ("category", "memory", *_SYSTEM, "bot_name", "user_name")
_SENDERS = {
    **dict.fromkeys(("user", "human", "true"), "user"),
    **dict.fromkeys(
        ("assistant", "gpt", "chatgpt", "bard", "bing", "model", "bot", "false"), "bot"
    ),
    **dict.fromkeys(("system", "developer"), "system"),
}


def _own(cells: Cells) -> Fields:
    history = _json_list(cells, "chat_history", '{"sender": "user", "message": "Hi"}')
    if "message" in cells:
        history.append({"sender": "user", "message": cells["message"]})
    return {**_shared(cells), "prompt": cells.get("prompt", ""), "chat_history": history}


def _turns(column: str) -> Callable[[Cells], Fields]:
    """OpenAI's, LMSYS's, ShareGPT's and PIPPA's. The closing reply is the model's to give."""

    def read(cells: Cells) -> Fields:
        turns = list(map(read_turn, _json_list(cells, column, '{"role": "user", "content": "Hi"}')))
        history = [turn for turn in turns if turn["sender"] != "system"]
        while history and history[-1]["sender"] == "bot":
            history.pop()
        system = [turn["message"] for turn in turns if turn["sender"] == "system"]
        return {**_shared(cells, *system), "chat_history": history}

    return read


def _pippa(cells: Cells) -> Fields:
    names = {"char": cells.get("bot_name", "Bot"), "user": cells.get("user_name", "User")}

    def named(text: str) -> str:
        return re.sub(r"(?i)\{\{(char|user)\}\}", lambda at: names[at[1].lower()], text)

    fields = _turns("conversation")(cells | {"memory": cells.get("bot_description", "")})
    history = fields["chat_history"]
    if "bot_greeting" in cells and history and history[0]["sender"] == "user":
        history.insert(0, {"sender": "bot", "message": cells["bot_greeting"]})
    return fields | {
        "memory": named(fields["memory"]),
        "prompt": named(cells.get("bot_definitions", "")),
        "chat_history": [turn | {"message": named(turn["message"])} for turn in history],
    }


def _alpaca(cells: Cells) -> Fields:
    message = "\n\n".join(cells[name] for name in ("instruction", "input") if name in cells)
    history = [{"sender": "user", "message": message}] if message else []
    return {**_shared(cells), "chat_history": history}


def _question(cells: Cells) -> Fields:
    return _alpaca(cells | {"instruction": cells["question"]} if "question" in cells else cells)


def _shared(cells: Cells, *system: str) -> Fields:
    parts = [*(cells.get(name) for name in ("memory", *_SYSTEM)), *system]
    names: Fields = {name: cells[name] for name in ("bot_name", "user_name") if name in cells}
    return {"memory": "\n".join(dict.fromkeys(filter(None, parts))), **names}


def _json_list(cells: Cells, column: str, example: str) -> list[Any]:
    try:
        turns = json.loads(cells.get(column, "[]"))
    except (ValueError, RecursionError):
        turns = None
    if not isinstance(turns, list):
        raise ValueError(f"{column} must be JSON, as in [{example}]")
    return turns


def read_turn(given: object) -> dict[str, str]:
    """Its `sender`, which is user, bot or system, and its `message`."""

    def first_of(*keys: str) -> Any:
        return next((fields[key] for key in keys if fields.get(key) is not None), None)

    fields = (
        {str(key).lower(): value for key, value in given.items()} if isinstance(given, dict) else {}
    )
    role, text = first_of("role", "from", "is_human"), first_of("content", "value", "message")
    if not (sender := _SENDERS.get(str(role).strip().lower())):
        raise ValueError(
            f"a turn is from {role!r:.40}, and not the user, the assistant or the system"
        )
    if isinstance(text, list):
        parts = [part.get("text") if isinstance(part, dict) else part for part in text]
        text = "\n".join(map(str, parts)) if all(isinstance(part, str) for part in parts) else None
    if not isinstance(text, str):
        raise ValueError("a turn holds something other than text")
    return {"sender": sender, "message": text}


_PIPPA = ("bot_greeting", "bot_definitions")
LAYOUTS: dict[Columns, Callable[[Cells], Fields]] = {
    Columns(("message",), (*_SHARED, "prompt", "chat_history")): _own,
    Columns(("chat_history",), (*_SHARED, "prompt")): _own,
    Columns(("conversation", "bot_description"), (*_SHARED, *_PIPPA)): _pippa,
    **{
        Columns((name,), _SHARED): _turns(name)
        for name in ("messages", "conversations", "conversation")
    },
    Columns(("instruction",), (*_SHARED, "input")): _alpaca,
    Columns(("question",), _SHARED): _question,
}

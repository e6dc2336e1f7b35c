"""Reading and joining the documents that OpenAI's routes answer with."""

from collections import defaultdict

from corral.basics.json_bytes import Json


async def discard(documents: list[Json]) -> None:
    """For a request whose answer nobody reads."""


def message_of(choice: Json) -> Json:
    """What a chat's choice says, whole or in part. A text completion has none."""
    message: Json = choice["delta"] if "delta" in choice else choice.get("message", {})
    return message


def text_of(choice: Json) -> str:
    return choice.get("text") or message_of(choice).get("content") or ""


def usage_of(prompt_tokens: int, completion_tokens: int) -> Json:
    return {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": completion_tokens,
        "total_tokens": prompt_tokens + completion_tokens,
    }


def joined(chunks: list[Json], *, is_chat: bool) -> Json:
    """The whole answer that a stream spells out. Each of its tool calls must come in one piece."""
    pieces = defaultdict(list)
    for chunk in chunks:
        for choice in chunk["choices"]:
            pieces[choice["index"]].append(choice)
    choices = []
    for index, parts in pieces.items():
        said = {"message": _message(parts)} if is_chat else {"text": "".join(map(text_of, parts))}
        ending = {"logprobs": None, "finish_reason": parts[-1]["finish_reason"]}
        choices.append({"index": index, **said, **ending})
    return {"choices": choices, "usage": chunks[-1]["usage"]}


def _message(parts: list[Json]) -> Json:
    deltas = list(map(message_of, parts))
    text = "".join([delta.get("content") or "" for delta in deltas])
    message: Json = {"role": "assistant", "content": text, "refusal": None}
    if thought := "".join([delta.get("reasoning") or "" for delta in deltas]):
        message["reasoning"] = thought
    if calls := [call for delta in deltas for call in delta.get("tool_calls") or ()]:
        message["content"] = text or None
        message["tool_calls"] = [{key: it[key] for key in it if key != "index"} for it in calls]
    return message

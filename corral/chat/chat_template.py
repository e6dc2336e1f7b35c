"""Writing a conversation out with the model's own chat template."""

import re
from collections.abc import Mapping
from itertools import groupby

from corral.basics.errors import RefusedError
from corral.chat import sandbox
from corral.chat.conversation import Conversation, Message

Turn = dict[str, str]

# These tags only mark text for training. An `if` in their place trims the same white space.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")
# How reasoning models open a thought, and what closes it.
_THOUGHTS = (
    (r"<((?:\w+:)?(?:think|thinking|thought|reasoning))>", r"</\1>"),
    (r"\[THINK\]", "[/THINK]"),
    (r"◁think▷", "◁/think▷"),
    (r"<\|START_THINKING\|>", "<|END_THINKING|>"),
    (r"<\|begin_of_thought\|>", "<|end_of_thought|>"),
)
_PROBE = Conversation(
    memory="(memory)",
    chat_history=tuple(
        Message(sender=sender, message=f"(turn {number})")
        for number, sender in enumerate(("bot", "user", "user"))
    ),
)


class ChatTemplate:
    """Memory and prompt make the system message.

    Some templates refuse or drop a system message, or want the user to begin and the roles to
    alternate. A probe finds the least rearrangement under which this one loses nothing, and
    whether its cue opens a thought, which is then closed so that the model goes on to answer.
    """

    def __init__(self, source: str, named_tokens: Mapping[str, str], *, cue: bool = True) -> None:
        self._source = _GENERATION_TAG.sub(
            lambda tag: f"{tag[1]}{'endif' if tag[2] else 'if true'}{tag[3]}", source
        )
        self._variables = {**named_tokens, "add_generation_prompt": cue, "enable_thinking": False}
        self._system_role, self._alternates = self._find_arrangement()
        self._closing = _closing_of(self._render(_PROBE, self._system_role, self._alternates))

    def format(self, conversation: Conversation) -> str:
        try:
            return self._render(conversation, self._system_role, self._alternates) + self._closing
        except sandbox.TemplateError as error:
            raise _unusable(str(error)) from None

    def _find_arrangement(self) -> tuple[str, bool]:
        texts = [_PROBE.memory, *(turn.message for turn in _PROBE.chat_history)]
        for arrangement in (("system", False), ("system", True), ("user", True)):
            try:
                prompt = self._render(_PROBE, *arrangement)
            except sandbox.TemplateError as error:
                problem = str(error)
                continue
            if all(text in prompt for text in texts):
                return arrangement
            problem = "it leaves messages out"
        raise _unusable(problem)

    def _render(self, conversation: Conversation, system_role: str, alternates: bool) -> str:
        turns = as_turns(conversation, system_role) or [{"role": "user", "content": ""}]
        messages = _alternating(turns) if alternates else turns
        return sandbox.render(self._source, {**self._variables, "messages": messages})


def as_turns(conversation: Conversation, system_role: str = "system") -> list[Turn]:
    """The conversation as OpenAI-style messages."""
    system = "\n\n".join(filter(None, (conversation.memory, conversation.prompt)))
    return ([{"role": system_role, "content": system}] if system else []) + [
        {"role": "user" if turn.is_user else "assistant", "content": turn.message}
        for turn in conversation.chat_history
    ]


def _alternating(turns: list[Turn]) -> list[Turn]:
    joined = [
        {"role": role, "content": "\n\n".join(turn["content"] for turn in run)}
        for role, run in groupby(turns, key=lambda turn: turn["role"])
    ]
    first = int(joined[0]["role"] == "system")
    if first == len(joined) or joined[first]["role"] != "user":
        joined.insert(first, {"role": "user", "content": ""})
    return joined


def _closing_of(prompt: str) -> str:
    """What ends the thought that `prompt` has just opened, laid out as the model would write it."""
    for opening, closing in _THOUGHTS:
        if opened := re.search(rf"{opening}(?P<space>\s*)\Z", prompt):
            tag = opened.expand(closing)
            return f"\n{tag}\n\n" if "\n" in opened["space"] else tag
    return ""


def _unusable(problem: str) -> RefusedError:
    return RefusedError(
        f"The model's chat template cannot be used: {problem.rstrip('.')}.",
        "Correct the template, or give the submission a formatter.",
    )

"""Writing a conversation out with the model's own chat template."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby, product
from typing import NamedTuple

from corral.basics.errors import RefusedError
from corral.basics.json_bytes import Json
from corral.chat import sandbox
from corral.chat.conversation import Conversation, Message, SystemMessage
from corral.chat.thoughts import OpenThought

THINKING_SWITCHES = ("enable_thinking", "thinking")
# These tags only mark text for training. An `if` in their place trims the same white space.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")
_PROBE = [
    {"role": role, "content": f"(turn {number})"}
    for number, role in enumerate(("system", "assistant", "user", "user"))
]
_LATE_SYSTEM = [*_PROBE, {"role": "system", "content": "(late)"}]
_EXCHANGE = [{"role": "user", "content": "(asked)"}, {"role": "assistant", "content": "(said)"}]


class Arrangement(NamedTuple):
    """How messages must be laid out for a template to take them."""

    system_role: str = "system"
    alternates: bool = False
    late_system_role: str = "user"
    """For a system message that is not the first message."""

    def apply(self, messages: Sequence[Json]) -> list[Json]:
        turns = list(messages)
        if self.system_role != "system" or self.late_system_role != "system":
            turns = self._with_system_roles(turns)
        return _alternating(turns) if self.alternates else turns

    def _with_system_roles(self, turns: list[Json]) -> list[Json]:
        opening = next((n for n, turn in enumerate(turns) if turn["role"] != "system"), len(turns))
        first = [_merged(self.system_role, turns[:opening])] if opening else []
        return first + [
            turn | {"role": self.late_system_role} if turn["role"] == "system" else turn
            for turn in turns[opening:]
        ]


ARRANGEMENTS = (Arrangement(), Arrangement(alternates=True), Arrangement("user", alternates=True))
"""The least change first."""


class ChatTemplate:
    """Some templates refuse or drop a system message, or want the user to begin and the roles to
    alternate. A probe finds the least rearrangement under which this one loses nothing."""

    def __init__(self, source: str, named_tokens: Mapping[str, str], *, cue: bool = True) -> None:
        self._source = _GENERATION_TAG.sub(
            lambda tag: f"{tag[1]}{'endif' if tag[2] else 'if true'}{tag[3]}", source
        )
        self._variables = {
            **named_tokens,
            **dict.fromkeys(("tools", "documents")),  # As transformers passes them.
            "add_generation_prompt": cue,
        }
        self._needs_parts = False
        self.arrangement = self._find_arrangement()
        cues = {it: self._probe(**thinking_switches(it)) for it in (None, True, False)}
        self.opened_thoughts = {it: OpenThought.at_end_of(cue) for it, cue in cues.items()}
        """The thought that its cue opens, with thinking left to it (None), on and off."""
        self.is_thinking_off = cues[None] == cues[False] != cues[True]
        """Whether it has a switch for thinking, which is off unless it is told otherwise."""
        self.variables = sandbox.variables_of(self._source)
        self._closing = OpenThought.at_end_of(self._probe(enable_thinking=False)).ending

    def format(self, conversation: Conversation) -> str:
        """A prompt for an answer with no thought: one that the cue opens is closed."""
        prompt = self.render(self.arrangement.apply(as_turns(conversation)), enable_thinking=False)
        return prompt + self._closing

    def render(self, messages: list[Json], **variables: object) -> str:
        """Write the messages out as transformers would."""
        try:
            return self._render(messages, **variables)
        except sandbox.TemplateError as error:
            raise _unusable(str(error)) from error

    @cached_property
    def finished_exchange(self) -> tuple[str, str]:
        """What it writes before a user's first turn, and after a last reply."""
        text = self.render(_EXCHANGE, add_generation_prompt=False)
        return text.partition("(asked)")[0], text.partition("(said)")[2]

    def _probe(self, **variables: object) -> str:
        return self.render(self.arrangement.apply(_PROBE), **variables)

    def _find_arrangement(self) -> Arrangement:
        problems = []
        for self._needs_parts, arrangement in product((False, True), ARRANGEMENTS):
            problems.append(self._problem_with(arrangement, _PROBE))
            if not problems[-1]:
                in_place = arrangement._replace(late_system_role=arrangement.system_role)
                return arrangement if self._problem_with(in_place, _LATE_SYSTEM) else in_place
            if problems[-1] == sandbox.TOO_SLOW:
                raise _unusable(sandbox.TOO_SLOW)
        raise _unusable(problems[len(ARRANGEMENTS) - 1])

    def _problem_with(self, arrangement: Arrangement, messages: list[Json]) -> str:
        try:
            prompt = self._render(arrangement.apply(messages), enable_thinking=False)
        except sandbox.TemplateError as error:
            return str(error)
        places = [prompt.find(message["content"]) for message in messages]
        if -1 in places:
            return "it leaves messages out"
        return "" if places[-1] == max(places) else "it moves the last message"

    def _render(self, messages: list[Json], **variables: object) -> str:
        if self._needs_parts:  # As some vision models' templates do, and both engines know.
            messages = [each | {"content": _as_parts(each["content"])} for each in messages]
        return sandbox.render(self._source, {**self._variables, **variables, "messages": messages})


def thinking_switches(is_on: bool | None) -> Json:
    """Families name the switch differently. None leaves it to the template."""
    return {} if is_on is None else dict.fromkeys(THINKING_SWITCHES, is_on)


def as_turns(conversation: Conversation) -> list[Json]:
    """The conversation as OpenAI's messages. Memory and prompt make the system message."""
    system = "\n\n".join(filter(None, (conversation.memory, conversation.prompt)))
    turns = [{"role": "system", "content": system}] if system else []
    turns += [{"role": _role_of(it), "content": it.message} for it in conversation.chat_history]
    return turns or [{"role": "user", "content": ""}]


def _role_of(turn: Message) -> str:
    if isinstance(turn, SystemMessage):
        return "system"
    return "user" if turn.is_user else "assistant"


def _alternating(turns: list[Json]) -> list[Json]:
    """Tool calls and their results have rules of their own, and stay as they are."""
    joined: list[Json] = []
    for role, run in groupby(turns, key=lambda turn: turn["role"]):
        alike = list(run)
        has_tools = role == "tool" or any("tool_calls" in turn for turn in alike)
        joined += alike if has_tools else [_merged(role, alike)]
    first = int(joined[0]["role"] == "system")
    if first == len(joined) or joined[first]["role"] != "user":
        joined.insert(first, {"role": "user", "content": ""})
    return joined


def _merged(role: str, turns: list[Json]) -> Json:
    contents = [turn["content"] for turn in turns]
    if all(isinstance(content, str) for content in contents):
        return turns[0] | {"role": role, "content": "\n\n".join(contents)}
    parts = [part for content in contents for part in _as_parts(content)]
    return turns[0] | {"role": role, "content": parts}


def _as_parts(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _unusable(problem: str) -> RefusedError:
    return RefusedError(
        f"The model's chat template cannot be used: {problem.rstrip('.')}.",
        "Correct the template, or give the submission a formatter.",
    )

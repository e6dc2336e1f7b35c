"""From a conversation to the very text that a model sees."""

import re
from dataclasses import dataclass
from functools import cache

from corral.chat.chat_template import as_turns
from corral.chat.conversation import Conversation, Message, SystemMessage
from corral.chat.truncation import truncate
from corral.chat.vocabulary import Vocabulary
from corral.spec.settings.replies import Formatter
from corral.spec.submission import Submission

# For a model that has no chat template, submitted with no formatter.
DIALOGUE = Formatter(
    memory_template="{bot_name}'s persona: {memory}\n\n",
    prompt_template="{prompt}\n",
    bot_template="{bot_name}: {message}\n",
    user_template="{user_name}: {message}\n",
    response_template="{bot_name}:",
)
_TURNS = tuple(
    Message(sender=sender, message=f"\N{OBJECT REPLACEMENT CHARACTER}{sender}")
    for sender in ("user", "bot", "user")
)
_BETWEEN_TURNS = re.compile(".*?".join(f"({turn.message})" for turn in _TURNS), re.DOTALL)


def format_conversation(formatter: Formatter, conversation: Conversation) -> str:
    """Fill in the templates. `str.format` is safe: a Formatter admits only bare placeholders."""
    names = {"bot_name": conversation.bot_name, "user_name": conversation.user_name}
    parts = [
        formatter.memory_template.format(memory=conversation.memory, **names),
        formatter.prompt_template.format(prompt=conversation.prompt),
    ]
    for turn in conversation.chat_history:
        if isinstance(turn, SystemMessage):
            parts.append(formatter.user_template.format(message=turn.message, user_name="System"))
        else:
            template = formatter.user_template if turn.is_user else formatter.bot_template
            parts.append(template.format(message=turn.message, **names))
    return "".join(parts) + formatter.response_template.format(**names)


@dataclass(frozen=True)
class Prompt:
    model_input: str
    input_tokens: int
    truncated: bool
    conversation: Conversation
    """What is left of it in `model_input`."""


class Prompter:
    """A plain submission's prompt is written by its engine. This writes the same, to show it."""

    def __init__(
        self, submission: Submission, vocabulary: Vocabulary, context_tokens: int | None = None
    ) -> None:
        self.vocabulary = vocabulary
        self.is_plain = bool(vocabulary.chat_template) and not submission.asks_for_formatting
        self.formatter = submission.formatter or (None if vocabulary.chat_template else DIALOGUE)
        self.usual_tokens = submission.generation_params.usual_input_tokens(context_tokens)
        """Where a formatted submission's prompt is cut."""
        self.drops_whole_messages = (
            not submission.formatter or submission.formatter.truncate_by_message
        )

    def build(self, conversation: Conversation, max_tokens: int | None = None) -> Prompt:
        """The prompt, cut to fit. A plain submission's is cut only if `max_tokens` is given."""
        whole = kept = self._as_plain_text(conversation)
        measure = cache(self._measure)  # Truncation asks about the same candidates again.
        if limit := max_tokens or (not self.is_plain and self.usual_tokens):
            by_message = self.drops_whole_messages
            kept = truncate(whole, lambda each: measure(each)[1], limit, by_message=by_message)
        is_truncated = kept is not whole and kept != whole
        return Prompt(*measure(kept), is_truncated, kept)

    def separators(self, conversation: Conversation) -> tuple[str, str]:
        """What stands before a reply in the history, and what after it, with these names."""
        text = self._format(conversation.replace(memory="", prompt="", chat_history=_TURNS))
        if not (found := _BETWEEN_TURNS.search(text)):
            return "", ""
        return text[found.end(1) : found.start(2)], text[found.end(2) : found.start(3)]

    def _format(self, conversation: Conversation) -> str:
        if self.formatter:
            return self.vocabulary.opened(format_conversation(self.formatter, conversation))
        template = self.vocabulary.template
        if self.is_plain:
            return template.render(template.arrangement.apply(as_turns(conversation)))
        return self.vocabulary.opened(template.format(conversation))

    def _measure(self, conversation: Conversation) -> tuple[str, int]:
        text = self._format(conversation)
        return text, (self.vocabulary.count_bare if self.is_plain else self.vocabulary.count)(text)

    def _as_plain_text(self, conversation: Conversation) -> Conversation:
        plain = self.vocabulary.as_plain_text
        texts = {name: plain(value) for name, value in conversation if isinstance(value, str)}
        history = tuple(
            turn if (text := plain(turn.message)) == turn.message else turn.replace(message=text)
            for turn in conversation.chat_history
        )
        return conversation.replace(**texts, chat_history=history)

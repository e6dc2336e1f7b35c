"""From a conversation to the very text that a model sees."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from corral.chat.chat_template import ChatTemplate
from corral.chat.conversation import Conversation
from corral.chat.truncation import truncate
from corral.chat.vocabulary import Vocabulary
from corral.spec.settings.replies import Formatter
from corral.spec.submission import Submission

# For a model that has no chat template, submitted with no formatter.
PLAIN = Formatter(
    memory_template="{bot_name}'s persona: {memory}\n\n",
    prompt_template="{prompt}\n",
    bot_template="{bot_name}: {message}\n",
    user_template="{user_name}: {message}\n",
    response_template="{bot_name}:",
)


def format_conversation(formatter: Formatter, conversation: Conversation) -> str:
    """`str.format` is safe here: a Formatter admits only bare placeholders."""
    names = {"bot_name": conversation.bot_name, "user_name": conversation.user_name}
    parts = [
        formatter.memory_template.format(memory=conversation.memory, **names),
        formatter.prompt_template.format(prompt=conversation.prompt),
    ]
    for turn in conversation.chat_history:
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
    def __init__(self, submission: Submission, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.max_tokens = submission.generation_params.max_input_tokens
        formatter = submission.formatter
        self._by_message = formatter.truncate_by_message if formatter else True
        self._format: Callable[[Conversation], str]
        if formatter is None and vocabulary.chat_template:
            self._format = ChatTemplate(vocabulary.chat_template, vocabulary.named_tokens).format
        else:
            self._format = partial(format_conversation, formatter or PLAIN)

    def build(self, conversation: Conversation) -> Prompt:
        whole = self._as_plain_text(conversation)
        measure = cache(self._measure)  # Truncation asks about the same candidates again.
        kept = truncate(
            whole, lambda each: measure(each)[1], self.max_tokens, by_message=self._by_message
        )
        return Prompt(*measure(kept), truncated=kept != whole, conversation=kept)

    def _measure(self, conversation: Conversation) -> tuple[str, int]:
        text = self._format(conversation)
        return text, self.vocabulary.count(text)

    def _as_plain_text(self, conversation: Conversation) -> Conversation:
        plain = self.vocabulary.as_plain_text
        return conversation.replace(
            memory=plain(conversation.memory),
            prompt=plain(conversation.prompt),
            bot_name=plain(conversation.bot_name),
            user_name=plain(conversation.user_name),
            chat_history=tuple(
                turn if text == turn.message else turn.model_copy(update={"message": text})
                for turn in conversation.chat_history
                for text in [plain(turn.message)]
            ),
        )

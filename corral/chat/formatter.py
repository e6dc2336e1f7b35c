"""Writing a conversation out with a submission's formatter."""

from corral.chat.conversation import Conversation
from corral.spec.settings.replies import Formatter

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

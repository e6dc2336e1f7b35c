"""From an app's chat request to a formatted submission's prompt."""

from pydantic import ValidationError

from corral.basics.errors import ContextLengthError, UnsupportedError
from corral.chat.conversation import MAX_CHARACTERS, Conversation, Message, SystemMessage
from corral.chat.messages import ChatMessage
from corral.chat.prompter import Prompt, Prompter
from corral.chat.requests import TOOL_FIELDS, ChatRequest
from corral.chat.truncation import LONGEST_STEP
from corral.engines.engine import EngineClient
from corral.spec.settings.replies import SAMPLING

_HONOURED = {
    *SAMPLING,
    *("messages", "prompt", "stream", "stream_options", "max_tokens", "stop", "seed"),
}
_FIRST_WINDOW = 64
_USE_PLAIN = (
    "Leave it out, or submit a model that has a chat template with no formatter, best_of or "
    "max_input_tokens. On vLLM that honours all."
)


def require_formattable(request: ChatRequest, engine: EngineClient) -> None:
    """Refuse what a formatted reply would ignore."""
    fields = request.fields
    # Corral has already turned thinking off.
    if fields.get("reasoning_effort") == "none":
        del fields["reasoning_effort"]
    if not any(fields.get("chat_template_kwargs", {}).values()):
        fields.pop("chat_template_kwargs", None)
    if fields.get("tool_choice") == "none":
        fields = {name: fields[name] for name in fields.keys() - TOOL_FIELDS}
    if name := min(fields.keys() - _HONOURED, default=None):
        raise _unformattable(name)
    if name := engine.ignores(fields):
        problem = f"this model's engine, {engine.name}, would not honour this"
        raise UnsupportedError.in_field(name, problem, "Leave it out, or deploy on vLLM.")
    size = len(request.prompt)
    for number, message in enumerate(request.messages):
        if type(content := message["content"]) is not str:
            raise _unformattable(f"messages.{number}.content")
        if message["role"] == "tool" or "tool_calls" in message:
            key = "role" if message["role"] == "tool" else "tool_calls"
            raise _unformattable(f"messages.{number}.{key}")
        size += len(content)
    if size > MAX_CHARACTERS:
        problem = f"a conversation may hold at most {MAX_CHARACTERS:,} characters"
        raise ContextLengthError.in_field("messages", problem, "Leave out its oldest turns.")


def prompt_for(request: ChatRequest, prompter: Prompter) -> Prompt:
    """The system messages that open the chat are the memory. Later ones stay where they are.

    Turns that are sure to be dropped are never looked at, so a long chat costs little.
    """
    messages = request.messages
    start = next((n for n, it in enumerate(messages) if it["role"] != "system"), len(messages))
    memory = "\n\n".join(message["content"] for message in messages[:start])
    window = _FIRST_WINDOW
    while True:
        first = max(start, len(messages) - window)
        newest = _conversation(request, memory, messages[first:])
        prompt = prompter.build(newest)
        if first == start or _could_not_be_longer(prompt, newest, prompter):
            return prompt
        window *= 4


def _could_not_be_longer(prompt: Prompt, newest: Conversation, prompter: Prompter) -> bool:
    """Whether truncation never came near the oldest of these turns."""
    kept, given = prompt.conversation.chat_history, newest.chat_history
    if len(kept) == len(given) or not any(turn.is_user for turn in given):
        return False
    kept_size, given_size = (sum(len(it.message) for it in turns) for turns in (kept, given))
    return prompter.drops_whole_messages or given_size > 2 * (kept_size + LONGEST_STEP)


def _conversation(request: ChatRequest, memory: str, messages: list[ChatMessage]) -> Conversation:
    # A sender who has the user's name is taken for the user.
    senders = {"user": "user", "assistant": "" if request.user_name.strip() else "bot"}
    try:
        return Conversation(
            memory=memory,
            prompt=request.prompt,
            bot_name=request.bot_name,
            user_name=request.user_name,
            chat_history=tuple(
                Message(sender=senders[it["role"]], message=it["content"])
                if it["role"] in senders
                else SystemMessage(sender="system", message=it["content"])
                for it in messages
            ),
        )
    except ValidationError as error:  # The line breaks between system messages tipped it over.
        raise ContextLengthError.in_field("messages", error.errors()[0]["msg"]) from error


def _unformattable(param: str) -> UnsupportedError:
    problem = "Corral formats this submission's prompts, and so cannot honour this"
    return UnsupportedError.in_field(param, problem, _USE_PLAIN)

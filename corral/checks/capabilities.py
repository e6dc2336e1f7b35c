"""Finding out what a deployed model can do, by asking it."""

import logging

from corral.basics.errors import BadRequestError, CorralError, UnreachableError
from corral.basics.json_bytes import Json
from corral.basics.loop import blocking
from corral.chat.replies import ReplySummary
from corral.chat.responder import THOUGHT_TOKENS, Responder
from corral.spec.plan import Capabilities

logger = logging.getLogger(__name__)

_BRIEF_TOKENS = 128
_WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the current weather in a city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string", "description": "The city's name."}},
            "required": ["city"],
        },
    },
}
_CALLS_FOR_A_TOOL = (
    "What is the weather in Paris right now?",
    "Call the function get_weather for the city Paris.",
)
# A red square of 64 pixels.
_IMAGE = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAEAAAABAAQMAAACQp+OdAAAAA1BMVEX/AAAZ4gk3"
    "AAAAD0lEQVR42mNgGAWjgHwAAAJAAAHgTR1EAAAAAElFTkSuQmCC"
)


def probe_capabilities(responder: Responder) -> Capabilities:
    """Ask a model what it can do. A formatted one has nothing, since it deals only in text."""
    if not responder.prompter.is_plain:
        return Capabilities()
    return Capabilities(
        tools=responder.relay.may_call_tools and _calls_tools(responder),
        reasoning=_thinks(responder),
        images=responder.model.setup.towers == "vision" and _takes_images(responder),
        structured_outputs=not responder.engine.ignores({"response_format": {}}),
        logprobs=not responder.engine.ignores({"logprobs": True}),
    )


def _thinks(responder: Responder) -> bool:
    """What ends with no answer was no thought, but an answer that a parser took for one."""
    for effort in ({}, {"reasoning_effort": "low"}):
        said = _ask(responder, "What is the capital of France?", effort)
        if said and said.reasoning.strip() and (said.text.strip() or said.is_still_thinking):
            return True
    return False


def _calls_tools(responder: Responder) -> bool:
    for question in _CALLS_FOR_A_TOOL:
        fields = {"tools": [_WEATHER], "reasoning_effort": "none"}
        said = _ask(responder, question, fields)
        if said and said.is_still_thinking:
            said = _ask(responder, question, fields | {"max_tokens": THOUGHT_TOKENS})
        if said and said.calls_tools:
            return True
    logger.warning(
        "The model's template has tools, but no call came back from two probes, so requests with "
        "tools will be refused. It said %r.",
        said.text[:200] if said else "nothing",
    )
    return False


def _takes_images(responder: Responder) -> bool:
    image = {"type": "image_url", "image_url": {"url": _IMAGE}}
    question = [image, {"type": "text", "text": "What colour is this?"}]
    try:
        return bool(_ask(responder, question, {"max_tokens": 8}))
    except UnreachableError:
        raise
    except CorralError as error:  # A server without its image libraries fails only here.
        logger.warning("Requests with images will be refused. %s", error.message)
        return False


def _ask(responder: Responder, content: object, fields: Json) -> ReplySummary | None:
    """Put one question to the model. None if it is refused."""
    messages = [{"role": "user", "content": content}]
    usual = {"messages": messages, "temperature": 0, "max_tokens": _BRIEF_TOKENS}
    try:
        return blocking(responder.ask(usual | fields))
    except BadRequestError:
        return None

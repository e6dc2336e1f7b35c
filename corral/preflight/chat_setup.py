"""Planning what a server needs in order to chat with a model."""

from corral.chat.vocabulary import read_tokenizer_config
from corral.checkpoints.config import is_multimodal
from corral.engines.vllm.parsers import choose_reasoning_parser, choose_tool_parser
from corral.sources.pinned import PinnedSource
from corral.spec.plan import ChatSetup
from corral.spec.submission import Submission


def plan_chat(source: PinnedSource, submission: Submission) -> ChatSetup:
    """A formatted submission's server gets parsers too, so that plain ones can share it."""
    config = read_tokenizer_config(source.snapshot, source.read)
    template = config.usable_template
    setup = ChatSetup(towers="unloaded" if is_multimodal(source.config) else "none")
    if not template or (submission.dedicated and submission.asks_for_formatting):
        return setup

    def has_token(token: str) -> bool:
        listed = [name for name in ("tokenizer.json", "tekken.json") if name in source.files]
        return any(f'"{token}"'.encode() in source.read(name) for name in listed[:1])

    has_response_template = bool(config.settings.get("response_template"))
    tools = choose_tool_parser(config.tool_template, has_response_template=has_response_template)
    opened = template.opened_thoughts[None].opening
    takes_images = "vision_config" in source.config and not submission.asks_for_formatting
    return ChatSetup(
        tool_parser=tools,
        reasoning_parser=choose_reasoning_parser(config.chat_template, tools, opened, has_token),
        towers="vision" if takes_images else setup.towers,
    )

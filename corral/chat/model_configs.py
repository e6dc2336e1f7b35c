"""What a model's small files say about chatting with it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from pydantic import ValidationError

from corral.basics.errors import RefusedError
from corral.basics.json_bytes import Json
from corral.chat.chat_template import ChatTemplate
from corral.chat.tokenizer_files import named_tokens
from corral.checkpoints.config import text_config
from corral.spec.settings.replies import SAMPLING, GenerationParams

_OF_THE_TOKENIZER = ("special_tokens_map.json", "tokenizer_config.json", "chat_template.json")
TOKENIZER_CONFIGS = (*_OF_THE_TOKENIZER, "chat_template.jinja")
GENERATION_CONFIGS = ("config.json", "generation_config.json")


class TokenizerConfig:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.settings: Json = {}
        for name in _OF_THE_TOKENIZER:
            self.settings |= json.loads(files.get(name, "{}"))
        self.named_tokens = named_tokens(self.settings)
        given = files.get("chat_template.jinja", b"").decode() or self.settings.get("chat_template")
        if not isinstance(given, list):
            given = [{"name": "default", "template": given}]
        by_name = {entry["name"]: entry["template"] for entry in given}
        self.chat_template = str(by_name.get("default") or "")
        self.tool_template = str(by_name.get("tool_use") or self.chat_template)
        """The one for a request with tools."""

    @cached_property
    def template(self) -> ChatTemplate:
        """The chat template, probed. Refuses one that cannot be used."""
        return ChatTemplate(self.chat_template, self.named_tokens)

    @cached_property
    def usable_template(self) -> ChatTemplate | None:
        """The template or None, for what can do without, as a submission with a formatter can."""
        with suppress(RefusedError):
            return self.template if self.chat_template else None
        return None


class GenerationConfig:
    """How the model's makers would have it generate. What makes no sense there is left out."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        config, shipped = (_document(files.get(name, b"{}")) for name in GENERATION_CONFIGS)
        self.sampling: dict[str, float] = {}
        for name in SAMPLING:
            with suppress(ValidationError):
                self.sampling |= GenerationParams.read({name: shipped.get(name)}).sampling
        if shipped.get("do_sample") is False:
            self.sampling["temperature"] = 0.0
        elif shipped.get("do_sample"):
            self.sampling.setdefault("temperature", 1.0)
        self.has_output_limit = bool(shipped.get("max_new_tokens"))
        # As in the engines, config.json counts only if there is no other word. It is often stale.
        said = (each.get("eos_token_id") for each in (shipped, config, text_config(config)))
        first = next((each for each in said if each is not None), None)
        ids = first if isinstance(first, list) else [first]
        self.end_token_ids = [each for each in ids if type(each) is int and each >= 0]


def _document(content: bytes) -> Json:
    with suppress(ValueError):
        if isinstance(document := json.loads(content), dict):
            return document
    return {}

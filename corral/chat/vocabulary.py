"""A model's tokenizer and chat template, read from its files without transformers."""

import json
import re
from collections.abc import Callable
from typing import Any

from tokenizers import Tokenizer

from corral.basics.errors import RefusedError
from corral.spec.weight_sets import Snapshot, WeightSet

MAX_FILE_BYTES = 64 * 1024**2
_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
)
_REMEDY = "Save the tokenizer again with transformers' save_pretrained, and push its files."


class Vocabulary:
    def __init__(self, files: dict[str, bytes]) -> None:
        self._tokenizer = Tokenizer.from_buffer(files["tokenizer.json"])
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self.special_tokens: dict[str, int] = {
            token.content: token_id
            for token_id, token in self._tokenizer.get_added_tokens_decoder().items()
            if token.special
        }
        sample = self._tokenizer.encode("a")
        self.bos: str = sample.tokens[0] if sample.special_tokens_mask[:1] == [1] else ""
        """What the tokenizer puts before any text, if anything."""

        config: dict[str, Any] = {}
        for name in ("special_tokens_map.json", "tokenizer_config.json", "chat_template.json"):
            config |= json.loads(files.get(name, "{}"))
        self.named_tokens: dict[str, str] = {
            key: value["content"] if isinstance(value, dict) else value
            for key, value in config.items()
            if key.endswith("_token") and isinstance(value, str | dict)
        }
        template = files.get("chat_template.jinja", b"").decode() or config.get("chat_template")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}.get("default")
        self.chat_template = str(template or "")

        starts = "|".join(re.escape(token) for token in self.special_tokens if len(token) > 1)
        self._special_start = re.compile(f"(?={starts or '(?!)'}).", re.DOTALL)

    def count(self, prompt: str) -> int:
        """As a server counts it, with one BOS."""
        has_bos = bool(self.bos) and prompt.startswith(self.bos)
        return len(self._tokenizer.encode(prompt, add_special_tokens=not has_bos))

    def as_plain_text(self, text: str) -> str:
        """Break up special tokens invisibly, so that a message cannot end a turn or forge one."""
        return self._special_start.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)


def read_vocabulary(weights: Snapshot | WeightSet, read: Callable[[str], bytes]) -> Vocabulary:
    sizes = {file.name: file.size for file in weights.files if file.name in _FILES}
    if "tokenizer.json" not in sizes:
        raise RefusedError(
            f"{weights.repo} has no tokenizer.json, so its prompts cannot be measured.", _REMEDY
        )
    if too_large := [name for name, size in sizes.items() if size > MAX_FILE_BYTES]:
        raise RefusedError(f"{weights.repo}'s {too_large[0]} is over the limit of 64 MiB.", _REMEDY)
    files = {name: read(name) for name in sizes}
    try:
        return Vocabulary(files)
    except Exception as error:  # The tokenizers library raises nothing more specific.
        raise RefusedError(
            f"{weights.repo}'s tokenizer files cannot be read: {str(error)[:200]}.", _REMEDY
        ) from None

"""A model's tokenizer and chat template, read from its files without transformers."""

import hashlib
import json
import re
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from corral.basics.errors import RefusedError
from corral.chat.tokenizer_files import REMEDY, choose_tokenizer, named_tokens, read_encoding
from corral.spec.weight_sets import Snapshot, WeightSet

MAX_FILE_BYTES = 64 * 1024**2
_CONFIGS = ("special_tokens_map.json", "tokenizer_config.json", "chat_template.json")


class Vocabulary:
    def __init__(self, files: dict[str, bytes]) -> None:
        config: dict[str, Any] = {}
        for name in _CONFIGS:
            config |= json.loads(files.get(name, "{}"))
        self._count, self.special_tokens, self.bos = read_encoding(files, config)
        self.named_tokens = named_tokens(config)
        template = files.get("chat_template.jinja", b"").decode() or config.get("chat_template")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}.get("default")
        self.chat_template = str(template or "")

        starts = "|".join(re.escape(token) for token in self.special_tokens if len(token) > 1)
        self._special = re.compile(starts or "(?!)")
        self._special_start = re.compile(f"(?={starts or '(?!)'}).", re.DOTALL)

    def count(self, prompt: str) -> int:
        """As a server counts it, with one BOS."""
        has_bos = bool(self.bos) and prompt.startswith(self.bos)
        return self._count(prompt, not has_bos)

    def as_plain_text(self, text: str) -> str:
        """Break up special tokens invisibly, so that a message cannot end a turn or forge one."""
        if not self._special.search(text):  # Far quicker than looking ahead at each character.
            return text
        return self._special_start.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)


# Fine-tunes of one model have the same files, and a gateway holds those of a whole fleet.
_in_use: WeakValueDictionary[object, Vocabulary] = WeakValueDictionary()


def read_vocabulary(weights: Snapshot | WeightSet, read: Callable[[str], bytes]) -> Vocabulary:
    tokenizer = choose_tokenizer(weights.repo, {file.name for file in weights.files})
    needed = (*tokenizer, *_CONFIGS, "chat_template.jinja")
    sizes = {file.name: file.size for file in weights.files if file.name in needed}
    if too_large := [name for name, size in sizes.items() if size > MAX_FILE_BYTES]:
        raise RefusedError(f"{weights.repo}'s {too_large[0]} is over the limit of 64 MiB.", REMEDY)
    files = {name: read(name) for name in sizes}
    key = tuple((name, hashlib.sha256(files[name]).digest()) for name in sorted(files))
    try:
        return _in_use.get(key) or _in_use.setdefault(key, Vocabulary(files))
    except Exception as error:  # The tokenizers library raises nothing more specific than this.
        raise RefusedError(
            f"{weights.repo}'s tokenizer files cannot be read: {str(error)[:200]}.", REMEDY
        ) from None

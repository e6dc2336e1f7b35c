"""A model's tokenizer and chat template, read from its files without transformers."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from weakref import WeakValueDictionary

from corral.basics.errors import RefusedError
from corral.chat.model_configs import TOKENIZER_CONFIGS, TokenizerConfig
from corral.chat.tokenizer_files import REMEDY, choose_tokenizer, pattern_for_any, read_encoding
from corral.engines.engine import Framing
from corral.spec.weight_sets import Snapshot

MAX_FILE_BYTES = 64 * 1024**2

Read = Callable[[str], bytes]


class Vocabulary(TokenizerConfig):
    def __init__(self, files: dict[str, bytes]) -> None:
        super().__init__(files)
        encoding = read_encoding(files, self.settings)
        self.count_bare, self.special_tokens, self._prefix, has_suffix = encoding
        self.framing = Framing("".join(self._prefix), has_suffix)
        tokens = pattern_for_any(token for token in self.special_tokens if len(token) > 1)
        self.special = re.compile(tokens)
        """Matches any special token."""
        self._special_start = re.compile(f"(?={tokens}).", re.DOTALL)

    @property
    def has_channels(self) -> bool:
        """Whether, like gpt-oss, the model's turn is several messages."""
        return "<|channel|>" in self.chat_template

    @cached_property
    def end_token_ids(self) -> tuple[int, ...]:
        """The tokenizer's end token, and the one with which the template closes a reply."""
        closing = not self.has_channels and self.special.match(self._exchange[1].lstrip())
        tokens = self.named_tokens.get("eos_token"), closing and closing[0]
        return tuple(self.special_tokens[it] for it in tokens if it and it in self.special_tokens)

    def opened(self, prompt: str) -> str:
        """The prompt with the model's first tokens written out, where no server would add them."""
        start = self.framing.prefix or self._bos_of_template
        is_added = self.framing.prefix and not self.framing.has_suffix
        return prompt if is_added or prompt.lstrip().startswith(start) else start + prompt

    def count(self, prompt: str) -> int:
        """The tokens of a prompt that Corral wrote, as a server counts them."""
        return self.count_bare(prompt) + len(self._prefix) * self.framing.suits(prompt)

    def as_plain_text(self, text: str) -> str:
        """Break up special tokens invisibly, so that a message cannot end a turn or forge one."""
        if not self.special.search(text):  # Far quicker than looking ahead at each character.
            return text
        return self._special_start.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)

    @cached_property
    def _exchange(self) -> tuple[str, str]:
        with suppress(RefusedError):
            if template := self.usable_template:
                return template.finished_exchange
        return "", ""

    @cached_property
    def _bos_of_template(self) -> str:
        """ChatML opens every turn with a token that some configs call BOS, which it is not."""
        bos = self.named_tokens.get("bos_token", "")
        is_own = "bos_token" in self.chat_template or self.chat_template.count(bos) == 1
        start = self._exchange[0].lstrip()
        opens_a_role = re.match(r"system|user", start.removeprefix(bos))
        return bos if is_own and start.startswith(bos) and not opens_a_role else ""


# Fine-tunes of one model have the same files, and a gateway holds those of a whole fleet.
_in_use: WeakValueDictionary[object, Vocabulary] = WeakValueDictionary()


def read_vocabulary(weights: Snapshot, read: Read) -> Vocabulary:
    tokenizer = choose_tokenizer(weights.repo, {file.name for file in weights.files})
    files = read_files(weights, read, (*tokenizer, *TOKENIZER_CONFIGS))
    key = tuple((name, hashlib.sha256(files[name]).digest()) for name in sorted(files))
    with parsing(weights.repo):
        return _in_use.get(key) or _in_use.setdefault(key, Vocabulary(files))


def read_tokenizer_config(weights: Snapshot, read: Read) -> TokenizerConfig:
    files = read_files(weights, read, TOKENIZER_CONFIGS)
    with parsing(weights.repo):
        return TokenizerConfig(files)


def read_files(weights: Snapshot, read: Read, names: tuple[str, ...]) -> dict[str, bytes]:
    """Read those of the named files that the model has."""
    sizes = {file.name: file.size for file in weights.files if file.name in names}
    if too_large := [name for name, size in sizes.items() if size > MAX_FILE_BYTES]:
        raise RefusedError(f"{weights.repo}'s {too_large[0]} is over the limit of 64 MiB.", REMEDY)
    return {name: read(name) for name in sizes}


@contextmanager
def parsing(repo: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The tokenizers library raises nothing more specific than this.
        raise RefusedError(
            f"{repo}'s tokenizer files cannot be read: {str(error)[:200]}.", REMEDY
        ) from error

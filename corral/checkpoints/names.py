"""Finding the stored tensor that an adapter means.

An adapter names modules as transformers does once it has loaded them, and a checkpoint may not.
The rules in renames.json are generated from transformers' code.
"""

import json
import re
from collections.abc import Collection
from functools import cache, cached_property
from importlib.resources import files

# A trainer may have loaded another class than the checkpoint's, such as its language model alone.
_PREFIXES = (
    ("", ""),
    ("model.language_model.", "language_model.model."),
    ("model.language_model.", "model."),
    ("language_model.model.", "model.language_model."),
    ("lm_head.", "language_model.lm_head."),
    ("language_model.lm_head.", "lm_head."),
    ("transformer.", ""),
    ("model.", ""),
    ("model.", "model.language_model."),
    ("model.", "language_model.model."),
)


class StoredNames:
    def __init__(self, stored: Collection[str], model_type: str) -> None:
        self._stored = stored
        self._rules = _renames().get(model_type, [])

    def find(self, name: str) -> str | None:
        """The stored name of what is called `name` in a loaded model, if it is one tensor."""
        if found := next((each for each in _moved(name) if each in self._stored), None):
            return found
        # An older transformers renamed less, so the name itself may be only half way there.
        loaded = (*_moved(name), *_moved(self._loaded(name)))
        return next(filter(None, map(self._by_loaded_name.get, loaded)), None)

    @cached_property
    def _by_loaded_name(self) -> dict[str, str]:
        return {self._loaded(name): name for name in sorted(self._stored)}

    def _loaded(self, name: str) -> str:
        """A rule applies to what follows the first of its scopes that the name begins with."""
        for scopes, pattern, new in self._rules:
            if (scope := next(filter(name.startswith, scopes), None)) is not None:
                name = scope + re.sub(pattern, new, name.removeprefix(scope), count=1)
        return name


def _moved(name: str) -> list[str]:
    return [new + name.removeprefix(old) for old, new in _PREFIXES if name.startswith(old)]


@cache
def _renames() -> dict[str, list[tuple[list[str], str, str]]]:
    return dict(json.loads((files(__package__) / "renames.json").read_bytes())["rules"])

"""What an engine can load and honour."""

import json
import math
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any, Self

from corral.spec.settings.hardware import ENGINE_DEFAULT, PreflightPolicy

ACTIVATION_ORDER = "activation-order"
QUANTIZED_INDEXER = "quantized-indexer"


@dataclass(frozen=True)
class Support:
    name: str
    hardware: str
    """Its entry in policy.preflight.formats."""
    formats: frozenset[str]
    """The quantized formats that it runs."""
    format_features: frozenset[str]
    """The variants of them that it runs. An operator lists any others among the formats."""
    architectures: frozenset[str]
    """The generative classes that are built in."""
    model_types: frozenset[str]
    """The configs that it reads without the repository's code."""
    refused_architectures: frozenset[str] = frozenset()
    """Known not to load. Any other class is tried through transformers."""
    max_temperature: float = math.inf
    vocabulary_padding: int = 1
    ignored_params: tuple[str, ...] = ()
    """The generation_params that it cannot honour."""
    lora_architectures: frozenset[str] = frozenset()
    """The classes on which it serves adapters live."""

    def lacks(self, name: str, features: tuple[str, ...]) -> str | None:
        """The format itself or the first of its features that it does not run, if any."""
        if name != "none" and name not in self.formats:
            return name
        return next((f for f in features if f not in self.formats | self.format_features), None)

    def amended(self, policy: PreflightPolicy) -> Self:
        """With the changes of an operator who runs another build than the pinned one."""
        listed = frozenset(getattr(policy.formats, self.hardware))
        pinned = self.formats if ENGINE_DEFAULT in listed else frozenset()
        other = policy.engine
        return replace(
            self,
            formats=listed - {ENGINE_DEFAULT} | pinned,
            architectures=self.architectures.union(other.architectures),
            model_types=self.model_types.union(other.model_types),
            refused_architectures=self.refused_architectures.difference(other.architectures),
            max_temperature=other.max_temperature or self.max_temperature,
            vocabulary_padding=other.vocabulary_padding or self.vocabulary_padding,
        )


@cache
def read_lists(package: str) -> Any:
    """An engine's support.json, which is generated from that engine's own code."""
    return json.loads((files(package) / "support.json").read_bytes())

"""What each engine can load. The lists beside this file are generated from the engines' code."""

import json
import math
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any

from corral.spec.settings.hardware import ENGINE_DEFAULT, PreflightPolicy

ACTIVATION_ORDER = "activation-order"
QUANTIZED_INDEXER = "quantized-indexer"

# Corral's names for what compressed-tensors stores.
_SCHEMES = ("fp8", "int8")
_FP4_SCHEMES = ("mxfp4", "nvfp4")


@dataclass(frozen=True)
class Support:
    name: str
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

    def lacks(self, name: str, features: tuple[str, ...]) -> str | None:
        """The format itself or the first of its features that it does not run, if any."""
        if name != "none" and name not in self.formats:
            return name
        return next((f for f in features if f not in self.formats | self.format_features), None)


def support_on(hardware: str, policy: PreflightPolicy) -> Support:
    """Of the engine that runs on `hardware`, as amended by an operator with another one."""
    pinned = _transformers() if hardware == "local" else _vllm(hardware)
    listed, other = frozenset(getattr(policy.formats, hardware)), policy.engine
    return replace(
        pinned,
        formats=listed - {ENGINE_DEFAULT} | (pinned.formats if ENGINE_DEFAULT in listed else set()),
        architectures=pinned.architectures.union(other.architectures),
        model_types=pinned.model_types.union(other.model_types),
        refused_architectures=pinned.refused_architectures.difference(other.architectures),
        max_temperature=other.max_temperature or pinned.max_temperature,
        vocabulary_padding=other.vocabulary_padding or pinned.vocabulary_padding,
    )


def class_defaults(model_type: object) -> dict[str, Any]:
    """What transformers assumes where a config is silent. Empty for a class that it lacks."""
    return dict(_read("transformers")["defaults"].get(str(model_type), {}))


def is_generative(architecture: str) -> bool:
    """Whether vLLM continues text with this class, whatever its name suggests."""
    return architecture in _read("vllm")["architectures"]


@cache
def _vllm(vendor: str) -> Support:
    lists = _read("vllm")
    methods = {method.replace("_", "-") for method in lists["methods"][vendor]}
    if "inc" in methods:
        methods.add("auto-round")
    integers = (f"w{bits}a16" for bits in lists["integer_bits"])
    return Support(
        f"vLLM {lists['version']}",
        frozenset((*methods, *_SCHEMES, *_FP4_SCHEMES, *integers)),
        frozenset(lists["packings"]),
        frozenset(lists["architectures"]),
        frozenset(lists["model_types"]),
        frozenset(lists["refused_architectures"]),
        lists["max_temperature"],
        lists["vocabulary_padding"],
    )


def _transformers() -> Support:
    lists = _read("transformers")
    return Support(
        f"transformers {lists['version']}",
        frozenset((*_SCHEMES, "w4a16", "w8a16")),
        frozenset((QUANTIZED_INDEXER, *_read("vllm")["packings"])),
        frozenset(lists["architectures"]),
        frozenset(lists["defaults"]),
    )


@cache
def _read(engine: str) -> Any:
    return json.loads((files(__package__) / f"{engine}_support.json").read_bytes())

"""What transformers can load and honour."""

from typing import Any

from corral.engines.support import QUANTIZED_INDEXER, Support, read_lists

# The server ignores the first, and takes the second for a repetition penalty, which it is not.
UNSUPPORTED_PARAMS = ("presence_penalty", "frequency_penalty")


def transformers_support() -> Support:
    lists = read_lists(__package__)
    return Support(
        f"transformers {lists['version']}",
        "local",
        frozenset(("fp8", "int8", "w4a16", "w8a16")),
        frozenset((QUANTIZED_INDEXER, *read_lists("corral.engines.vllm")["packings"])),
        frozenset(lists["architectures"]),
        frozenset(lists["defaults"]),
        ignored_params=UNSUPPORTED_PARAMS,
    )


def class_defaults(model_type: object) -> dict[str, Any]:
    """What transformers assumes where a config is silent. Empty for a class that it lacks."""
    return dict(read_lists(__package__)["defaults"].get(str(model_type), {}))

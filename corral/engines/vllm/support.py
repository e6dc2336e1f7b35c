"""What vLLM can load."""

from functools import cache

from corral.engines.support import Support, read_lists

_SCHEMES = ("fp8", "int8", "mxfp4", "nvfp4")  # Corral's names for what compressed-tensors stores.


@cache
def vllm_support(vendor: str) -> Support:
    lists = read_lists(__package__)
    on_a_cpu = vendor == "none"  # vLLM lists nothing for one, so it is left to refuse at its start.
    names = lists["methods"]["nvidia" if on_a_cpu else vendor]
    methods = {method.replace("_", "-") for method in names}
    if "inc" in methods:
        methods.add("auto-round")
    integers = (f"w{bits}a16" for bits in lists["integer_bits"])
    return Support(
        f"vLLM {lists['version']}",
        "local" if on_a_cpu else vendor,
        frozenset((*methods, *_SCHEMES, *integers)),
        frozenset(lists["packings"]),
        frozenset(lists["architectures"]),
        frozenset(lists["model_types"]),
        frozenset(lists["refused_architectures"]),
        lists["max_temperature"],
        lists["vocabulary_padding"],
        lora_architectures=frozenset(lists["lora_architectures"]),
    )


def is_generative(architecture: str) -> bool:
    """Whether vLLM continues text with this class, whatever its name suggests."""
    return architecture in read_lists(__package__)["architectures"]

"""Whether loading a model would run Python code from its repository."""

from corral.engines.support import Support
from corral.sources.pinned import PinnedSource, mapping

# Their code is not even staged. A set's digest depends on this list, so it must not change.
_NEVER_NEEDED = ("deepseek_v2", "deepseek_v3", "phi3", "phimoe")


def named_classes(source: PinnedSource) -> list[str]:
    """The classes, as `module.Class`, that a server which trusts the repository takes from it."""
    maps = [config.get("auto_map") for config in source.input_configs]
    # Trust is all or nothing: once the tokenizer needs it, the model's own code runs as well.
    if any(maps) or source.config.get("model_type") not in _NEVER_NEEDED:
        maps.append(source.config.get("auto_map"))
    classes: set[str] = set()
    for auto_map in maps:
        # A tokenizer gives a pair of classes, slow and fast, and old ones give only that pair.
        for entry in mapping(auto_map).values() or [auto_map]:
            classes.update(str(c) for c in (entry if isinstance(entry, list) else [entry]) if c)
    return sorted(classes)


def needs_remote_code(source: PinnedSource, architecture: str, engine: Support) -> bool:
    """An engine that has both the class and its config ignores the model's `auto_map`."""
    is_built_in = (
        architecture in engine.architectures
        and str(source.config.get("model_type")) in engine.model_types
        and not any(config.get("auto_map") for config in source.input_configs)
    )
    return not is_built_in and bool(named_classes(source))

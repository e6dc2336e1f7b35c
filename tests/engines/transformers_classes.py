"""Reads transformers' generative classes and their configs' defaults.

`python -m tests.engines.transformers_classes` renews Corral's copy.
"""

import dataclasses
import json

from corral.checkpoints.config import DEFAULTED_KEYS
from tests.programs import ROOT

SUPPORT_FILE = ROOT / "corral" / "engines" / "transformers" / "support.json"


def read_from_transformers():
    import transformers
    from transformers.models.auto import modeling_auto as auto

    classes = {}
    for names in (
        auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
        auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    ):
        for model_type, name in names.items():
            classes.setdefault(model_type, set()).add(name)
    configs = {model_type: transformers.CONFIG_MAPPING[model_type] for model_type in classes}
    nested = (config.sub_configs.get("text_config") for config in list(configs.values()))
    configs |= {each.model_type: each for each in nested if getattr(each, "model_type", "")}
    return {
        "version": transformers.__version__,
        "architectures": sorted(set().union(*classes.values())),
        "defaults": {name: _defaults(config) for name, config in sorted(configs.items())},
    }


def _defaults(config):
    """As declared. An instance would add what it derives, such as KV heads from heads."""
    return {
        field.name: field.default
        for field in dataclasses.fields(config)
        if field.name in DEFAULTED_KEYS and isinstance(field.default, int)
    }


if __name__ == "__main__":
    support = read_from_transformers()
    defaults = support.pop("defaults")
    lines = ",\n".join(f'  "{name}": {json.dumps(each)}' for name, each in defaults.items())
    start = json.dumps(support, indent=1).removesuffix("\n}")
    SUPPORT_FILE.write_text(f'{start},\n "defaults": {{\n{lines}\n }}\n}}\n')

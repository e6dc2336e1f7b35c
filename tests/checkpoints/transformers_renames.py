"""Reads how transformers renames the tensors of each generative model as it loads them.

`python -m tests.checkpoints.transformers_renames` renews Corral's copy.
"""

import json
import sys

from tests.programs import ROOT

RENAMES_FILE = ROOT / "corral" / "checkpoints" / "renames.json"
# Where the defaults make no model, and the parts have rules of their own.
_MENDED = {"aya_vision": {"vision_config": {"model_type": "siglip_vision_model"}}}


def generative_types():
    """The class of each model type; of two, the one with the towers."""
    from transformers.models.auto import modeling_auto as auto

    return {
        **auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
        **auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    }


def without_weights(model_type):
    import torch
    import transformers

    with torch.device("meta"):
        model_class = getattr(transformers, generative_types()[model_type])
        config = transformers.AutoConfig.for_model(model_type, **_MENDED.get(model_type, {}))
        return model_class(config)


def rules_of(model):
    """Only those that leave a tensor's values as they are."""
    from transformers.conversion_mapping import get_model_conversion_mapping

    return _rules(get_model_conversion_mapping(model, add_legacy=False))


def _rules(transforms):
    from transformers.core_model_loading import WeightRenaming

    rules = []
    for each in transforms:
        if not isinstance(each, WeightRenaming):
            continue
        if len(each.source_patterns) > 1:
            # A group moves names up by one, so the last must go first to move each only once.
            pairs = zip(each.source_patterns, each.target_patterns, strict=True)
            steps = [WeightRenaming(source, target) for source, target in pairs][::-1]
        else:
            steps = [each]
        for step in steps:
            pattern = step.compiled_sources.pattern.removeprefix("(?P<g0>").removesuffix(")")
            rules.append([_scopes(each), pattern, step.target_patterns[0]])
    return rules


def _scopes(transform):
    if transform.scope_prefix is None:
        return [""]
    paths = (transform.base_model_prefix, transform.scope_prefix), (transform.scope_prefix,)
    return ["".join(f"{part}." for part in path if part) for path in paths]


def read_from_transformers(model_type):
    from transformers.conversion_mapping import get_checkpoint_conversion_mapping as mapping_of

    try:
        return rules_of(without_weights(model_type))
    except Exception as error:  # Some default configs make no model.
        print(f"{model_type} has only its outermost rules: {error!r:.80}", file=sys.stderr)
        return _rules(mapping_of(generative_types()[model_type]) or mapping_of(model_type) or [])


def write_renames():
    import transformers

    sections = []
    for model_type in sorted(generative_types()):
        if rules := read_from_transformers(model_type):
            lines = ",\n".join(f"   {json.dumps(rule)}" for rule in rules)
            sections.append(f'  "{model_type}": [\n{lines}\n  ]')
    body = ",\n".join(sections)
    version = transformers.__version__
    RENAMES_FILE.write_text(f'{{\n "version": "{version}",\n "rules": {{\n{body}\n }}\n}}\n')


if __name__ == "__main__":
    write_renames()

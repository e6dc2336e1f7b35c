"""Repositories with the tensor names and shapes of large models, and no data behind them."""

import json
import math
import re
from fnmatch import fnmatchcase

from tests.standins.hub import Virtual

BYTES = {
    "F32": 4,
    "I32": 4,
    "U32": 4,
    "I64": 8,
    "BF16": 2,
    "F16": 2,
    "F8_E4M3": 1,
    "U8": 1,
    "I8": 1,
}


def _config(family, model_type, hidden, layers, heads, kv_heads, ffn, vocab, **more):
    return {
        "architectures": [f"{family}ForCausalLM"],
        "model_type": model_type,
        "hidden_size": hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "intermediate_size": ffn,
        "vocab_size": vocab,
        "max_position_embeddings": 40960,
        "torch_dtype": "bfloat16",
        **more,
    }


SMALL = _config("Qwen3", "qwen3", 256, 2, 4, 2, 512, 1000, head_dim=64)
QWEN3_4B = _config(
    "Qwen3", "qwen3", 2560, 36, 32, 8, 9728, 151936, head_dim=128, tie_word_embeddings=True
)
QWEN3_235B = _config("Qwen3Moe", "qwen3_moe", 4096, 94, 64, 4, 12288, 151936, head_dim=128) | {
    "num_experts": 128,
    "moe_intermediate_size": 1536,
}
GLM_45 = _config("Glm4Moe", "glm4_moe", 5120, 92, 96, 8, 12288, 151552, head_dim=128) | {
    "attention_bias": True,
    "first_k_dense_replace": 3,
    "n_routed_experts": 160,
    "n_shared_experts": 1,
    "moe_intermediate_size": 1536,
    "num_nextn_predict_layers": 1,
}
DEEPSEEK_V3 = _config("DeepseekV3", "deepseek_v3", 7168, 61, 128, 128, 18432, 129280) | {
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "first_k_dense_replace": 3,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "moe_intermediate_size": 2048,
}

_ORIGINAL = {"factor": 4.0, "original_max_position_embeddings": 32768}
_LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
SCALED_CONTEXTS = [
    ({}, 40960),
    ({"rope_scaling": {"type": "linear", "factor": 2.0}}, 81920),
    ({"rope_parameters": {"rope_type": "dynamic", "factor": 1.5}}, 61440),
    ({"rope_scaling": {"rope_type": "linear"} | _ORIGINAL}, 163840),
    ({"rope_scaling": {"rope_type": "yarn"} | _ORIGINAL}, 40960),
    ({"rope_scaling": _LLAMA3 | _ORIGINAL}, 40960),
    ({"seq_length": 8192}, 8192),
    ({"model_max_length": 65536}, 65536),
]
"""Changes to SMALL, and the context that vLLM then derives."""


def tensors_of(config):
    """{name: (dtype, shape)} for the model that `config` describes."""
    hidden, vocab = config["hidden_size"], config["vocab_size"]
    shapes = {"model.embed_tokens.weight": [vocab, hidden], "model.norm.weight": [hidden]}
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = [vocab, hidden]
    for layer in range(config["num_hidden_layers"] + config.get("num_nextn_predict_layers", 0)):
        parts = {"input_layernorm.weight": [hidden], "post_attention_layernorm.weight": [hidden]}
        parts |= {f"self_attn.{name}": shape for name, shape in _attention(config).items()}
        parts |= {f"mlp.{name}": shape for name, shape in _feed_forward(config, layer).items()}
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in parts.items()}
    return {name: ("BF16", shape) for name, shape in shapes.items()}


def _attention(config):
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    if rank := config.get("kv_lora_rank"):
        query, rope = config["q_lora_rank"], config["qk_rope_head_dim"]
        plain, value = config["qk_nope_head_dim"], config["v_head_dim"]
        return {
            "q_a_proj.weight": [query, hidden],
            "q_a_layernorm.weight": [query],
            "q_b_proj.weight": [heads * (plain + rope), query],
            "kv_a_proj_with_mqa.weight": [rank + rope, hidden],
            "kv_a_layernorm.weight": [rank],
            "kv_b_proj.weight": [heads * (plain + value), rank],
            "o_proj.weight": [hidden, heads * value],
        }
    width, kv_heads = config["head_dim"], config["num_key_value_heads"]
    parts = {"o_proj.weight": [hidden, heads * width]}
    parts |= {"q_norm.weight": [width], "k_norm.weight": [width]}
    for name, count in (("q", heads), ("k", kv_heads), ("v", kv_heads)):
        parts[f"{name}_proj.weight"] = [count * width, hidden]
        if config.get("attention_bias"):
            parts[f"{name}_proj.bias"] = [count * width]
    return parts


def _feed_forward(config, layer):
    hidden = config["hidden_size"]

    def block(prefix, width):
        return {
            f"{prefix}gate_proj.weight": [width, hidden],
            f"{prefix}up_proj.weight": [width, hidden],
            f"{prefix}down_proj.weight": [hidden, width],
        }

    experts = config.get("n_routed_experts") or config.get("num_experts")
    if not experts or layer < config.get("first_k_dense_replace", 0):
        return block("", config["intermediate_size"])
    parts = {"gate.weight": [experts, hidden]}
    for expert in range(experts):
        parts |= block(f"experts.{expert}.", config["moe_intermediate_size"])
    if config.get("n_shared_experts"):
        parts |= block("shared_experts.", config["moe_intermediate_size"])
        parts["gate.e_score_correction_bias"] = [experts]
    return parts


def packed(tensors, layout):
    """Replace each projection's weight by what `layout(rows, columns, module)` stores for it."""
    result = {}
    for name, (dtype, shape) in tensors.items():
        if "_proj" in name and name.endswith(".weight"):
            module = name.removesuffix(".weight")
            result |= {f"{module}.{leaf}": t for leaf, t in layout(*shape, module).items()}
        else:
            result[name] = (dtype, shape)
    return result


def without(tensors, pattern):
    return {name: each for name, each in tensors.items() if not fnmatchcase(name, pattern)}


def renamed(tensors, old, new):
    return {re.sub(old, new, name, count=1): each for name, each in tensors.items()}


def gptq(rows, columns, _module):
    scales = ("F16", [columns // 128, rows])
    return {"qweight": ("I32", [columns // 8, rows]), "scales": scales}


def int4(rows, columns, _module):
    scales = ("BF16", [rows, columns // 128])
    return {"weight_packed": ("I32", [rows, columns // 8]), "weight_scale": scales}


def block_fp8(rows, columns, _module):
    scales = [math.ceil(rows / 128), math.ceil(columns / 128)]
    return {"weight": ("F8_E4M3", [rows, columns]), "weight_scale_inv": ("F32", scales)}


BLOCK_FP8 = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": True, "desc_act": False}


def compressed_tensors(**weights):
    weights = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 128} | weights
    return {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
    }


QUANTIZATIONS = [
    (GPTQ, None),
    (GPTQ | {"desc_act": True}, "activation ordering"),
    (GPTQ | {"desc_act": True, "group_size": -1}, None),
    (GPTQ | {"dynamic": {"+:.*mlp.*": {"desc_act": True}}}, "activation ordering"),
    (GPTQ | {"dynamic": {"-:.*mlp.*": {"desc_act": True}}}, None),
    (GPTQ | {"bits": 8}, None),
    (GPTQ | {"bits": 3}, "gptq-3bit"),
    (GPTQ | {"sym": False}, "gptq-asymmetric"),
    ({"quant_method": "awq", "bits": 4, "group_size": 128, "zero_point": True}, None),
    ({"quant_method": "awq", "bits": 8, "group_size": 128, "zero_point": True}, "awq-8bit"),
    *((compressed_tensors(actorder=order), None) for order in (None, "weight", "static")),
    *((compressed_tensors(actorder=o), "activation ordering") for o in (True, "group", "dynamic")),
    ({"quant_method": "bitsandbytes"}, "bitsandbytes"),
    ({"quant_method": "hqq"}, "hqq"),
]
"""Declarations, and the cause if vLLM refuses one as it reads it."""


def shard(tensors):
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, (dtype, shape) in tensors.items():
        start, end = end, end + BYTES[dtype] * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    return raw_shard(json.dumps(header).encode(), end)


def raw_shard(header, data_bytes):
    return Virtual(len(header).to_bytes(8, "little") + header, 8 + len(header) + data_bytes)


def repository(config=SMALL, tensors=None, shards=1):
    """The files to publish on the stand-in Hub."""
    tensors = tensors or tensors_of(config)
    files = {"config.json": json.dumps(config), "tokenizer.json": "{}"}
    if shards == 1:
        return files | {"model.safetensors": shard(tensors)}
    names, weight_map = list(tensors), {}
    for index in range(shards):
        file = f"model-{index + 1:05}-of-{shards:05}.safetensors"
        files[file] = shard({name: tensors[name] for name in names[index::shards]})
        weight_map |= dict.fromkeys(names[index::shards], file)
    return files | {"model.safetensors.index.json": json.dumps({"weight_map": weight_map})}

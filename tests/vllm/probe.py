"""Runs inside vLLM's environment: answers each line of JSON with what vLLM makes of it."""

import ast
import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path


def parse_arguments(arguments):
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    command, parser = ServeSubcommand(), FlexibleArgumentParser()
    command.subparser_init(parser.add_subparsers(dest="subparser"))
    parsed = parser.parse_args(arguments)
    command.validate(parsed)
    return vars(parsed)


def parse_request(body):
    from vllm.entrypoints.openai.completion.protocol import CompletionRequest

    request = CompletionRequest(**body)
    # As if the model's own generation_config.json asked for something else.
    defaults = {"temperature": 0.123, "top_k": 3, "repetition_penalty": 1.5, "min_p": 0.3}
    sampling = request.to_sampling_params(request.max_tokens, defaults)
    return {name: getattr(sampling, name) for name in sampling.__struct_fields__} | {
        "ignored": sorted(request.model_extra),
        "add_special_tokens": request.add_special_tokens,
    }


def list_request_fields(path):
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.entrypoints.openai.completion.protocol import CompletionRequest

    return list((ChatCompletionRequest if "chat" in path else CompletionRequest).model_fields)


def list_parsers(_):
    from vllm.reasoning import ReasoningParserManager
    from vllm.tool_parsers import ToolParserManager

    return {
        "tools": ToolParserManager.list_registered(),
        "reasoning": ReasoningParserManager.list_registered(),
    }


def describe(_):
    import vllm.envs

    return {"version": vllm.__version__, "variables": list(vllm.envs.environment_variables)}


def list_support(_):
    """What corral/engines/vllm/support.json holds."""
    import transformers
    import vllm
    from transformers.models.auto import modeling_auto as auto
    from vllm.model_executor.layers import quantization, vocab_parallel_embedding
    from vllm.model_executor.layers.quantization.compressed_tensors.schemes import (
        compressed_tensors_wNa16 as integers,
    )
    from vllm.model_executor.layers.quantization.utils.marlin_utils import (
        MARLIN_SUPPORTED_GROUP_SIZES,
    )
    from vllm.model_executor.models import registry
    from vllm.transformers_utils.config import _CONFIG_REGISTRY

    generative = auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    generative = auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES | generative
    built_in = {
        *registry._TEXT_GENERATION_MODELS,
        *registry._MULTIMODAL_MODELS,
        *(
            name
            for name, (_, backend) in registry._TRANSFORMERS_SUPPORTED_MODELS.items()
            if backend.endswith("ForCausalLM")
        ),
    }
    dropped = {*registry._PREVIOUSLY_SUPPORTED_MODELS, *registry._OOT_SUPPORTED_MODELS}

    def passes_fallback(name):
        model = getattr(transformers, name, None)
        return model and (model.is_backend_compatible() or model._can_set_attn_implementation())

    gptq, awq = map(quantization.get_quantization_config, ("gptq", "awq"))
    others = {*dropped, *generative.values()} - registry.ModelRegistry.get_supported_archs()
    methods = {*quantization.QUANTIZATION_METHODS} - {*quantization.DEPRECATED_QUANTIZATION_METHODS}
    return {
        "version": vllm.__version__,
        "max_temperature": max(filter(_allows_temperature, (n / 4 for n in range(40)))),
        "vocabulary_padding": vocab_parallel_embedding.DEFAULT_VOCAB_PADDING_SIZE,
        "integer_bits": sorted(integers.WNA16_SUPPORTED_BITS),
        "packings": sorted(
            {f"gptq-{bits}bit" if sym else "gptq-asymmetric" for bits, sym in gptq.TYPE_MAP}
            | {f"gptq-group-{size}" for size in MARLIN_SUPPORTED_GROUP_SIZES if size > 0}
            | {f"awq-{bits}bit" for bits in awq.TYPE_MAP}
        ),
        "methods": {"nvidia": sorted(methods), "amd": sorted(methods & {*_rocm_methods()})},
        "architectures": sorted(built_in),
        "refused_architectures": sorted(name for name in others if not passes_fallback(name)),
        "model_types": sorted({*generative, *_CONFIG_REGISTRY}),
        "lora_architectures": sorted(
            filter(_takes_lora, built_in - {*registry._MULTIMODAL_MODELS})
        ),
    }


def _takes_lora(architecture):
    from vllm.model_executor.models import registry, supports_lora

    model = registry.ModelRegistry._try_load_model_cls(architecture)
    return bool(model and supports_lora(model))


def _allows_temperature(temperature):
    from vllm import SamplingParams

    try:
        return bool(SamplingParams(temperature=temperature))
    except Exception:
        return False


def _rocm_methods():
    """Importing that module needs ROCm."""
    import vllm.platforms

    tree = ast.parse(Path(vllm.platforms.__file__).with_name("rocm.py").read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.AnnAssign) and ast.unparse(node.target) == "supported_quantization":
            return ast.literal_eval(node.value)
    raise LookupError("supported_quantization")


def derive_context(folder):
    from vllm.config.model import _get_and_verify_max_len
    from vllm.transformers_utils.config import get_config
    from vllm.transformers_utils.model_arch_config_convertor import ModelArchConfigConvertorBase

    config = get_config(folder, trust_remote_code=False)
    text = config.get_text_config()
    converted = ModelArchConfigConvertorBase(config, text).convert()
    return _get_and_verify_max_len(text, converted, None, None, False, None)


def read_quantization(declared):
    from vllm.model_executor.layers.quantization import get_quantization_config

    get_quantization_config(declared["quant_method"]).from_config(declared)
    return {}


for line in sys.stdin:
    question, subject = json.loads(line)
    said = io.StringIO()
    try:
        with redirect_stdout(said), redirect_stderr(said):
            answer = globals()[question](subject)
    except (Exception, SystemExit) as error:
        answer = {"error": f"{said.getvalue()[-500:]} {error!r}"}
    print("answer", json.dumps(answer, default=str), flush=True)

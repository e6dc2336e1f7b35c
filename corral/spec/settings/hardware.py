"""A cluster's hardware, this machine's server, and the policy for fitting models on them."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from corral.basics.values import ANY_CASE, Value

ENGINE_DEFAULT = "default"
# Corral finds and calls the server by the others, and policy alone decides the last.
_OWN_ARGUMENTS = (
    "--host",
    "--port",
    "--uds",
    "--model",
    "--served-model-name",
    "--trust-remote-code",
)


def _engine_argument(text: str) -> str:
    if (flag := text.partition("=")[0].replace("_", "-")) in _OWN_ARGUMENTS:
        raise ValueError(f"{flag} is Corral's to set")
    if re.match(r"--[\w.-]+\s", text):
        raise ValueError("must be one argument, such as --max-num-seqs=64")
    return text


EngineArguments = tuple[Annotated[str, AfterValidator(_engine_argument)], ...]


class Gpu(Value):
    """The cluster's GPUs, all of one kind. `local` finds its own, and heeds only `model`."""

    vendor: Annotated[Literal["none", "nvidia", "amd"], ANY_CASE] = "none"
    model: str = Field("", max_length=60)
    """The name to show, such as H200."""
    memory_gib: float = Field(0, ge=0, le=4096)
    """The memory of one GPU."""
    per_node: int = Field(0, ge=0, le=128)
    """GPUs in one node, which is the most that one replica can have."""


class Formats(Value):
    """The quantized formats that each kind of hardware runs. `default` is the pinned engine's."""

    nvidia: tuple[str, ...] = (ENGINE_DEFAULT,)
    amd: tuple[str, ...] = (ENGINE_DEFAULT,)
    local: tuple[str, ...] = (ENGINE_DEFAULT,)


class OtherEngine(Value):
    """Where your image of the engine differs from the pinned one."""

    architectures: tuple[str, ...] = ()
    """More model classes that it has built in, such as MptForCausalLM."""
    model_types: tuple[str, ...] = ()
    """More kinds of config that it reads without the repository's code."""
    max_temperature: float = Field(0, ge=0)
    """The highest that it accepts. 0 means as the pinned one."""
    vocabulary_padding: int = Field(0, ge=0)
    """It rounds a vocabulary up to a multiple of this to split it. 0 means as the pinned one."""


class PreflightPolicy(Value):
    """What is let in, and how much room it is given."""

    allow_remote_code: tuple[str, ...] = ()
    """Repositories, as owner/name, whose own Python code the model server may run."""
    concurrency: int = Field(8, ge=1, le=10_000)
    """How many requests, each of best_of replies, a replica's KV cache must hold at once."""
    max_context_tokens: int = Field(32_768, ge=1024)
    """A model with a longer context is served with this one, unless its submission's own limits
    ask for more."""
    gpu_memory_utilization: float = Field(0.9, gt=0, le=1)
    """The share of each GPU's memory that vLLM may use."""
    gpu_overhead_gib: float = Field(4, ge=0, le=1024)
    """Of that share, what activations, graphs and communication buffers take."""
    host_memory_per_gpu_gib: float = Field(8, gt=0, le=4096)
    """Host memory for each GPU's worker, besides the shard that it is loading."""
    adapter_slots: int = Field(8, ge=0, le=256)
    """How many live adapters a server runs in one batch. With 0, every adapter is merged."""
    max_adapter_rank: Literal[8, 16, 32, 64, 128, 256] = 64
    """An adapter of a higher rank is merged. A slot's memory grows with this."""
    formats: Formats = Formats()
    engine: OtherEngine = OtherEngine()


class LocalSettings(Value):
    engine: Annotated[Literal["auto", "vllm", "transformers"], ANY_CASE] = "auto"
    """`auto` is vLLM where there is a GPU and vLLM is installed."""
    vllm_command: tuple[Annotated[str, Field(min_length=1)], ...] = Field(("vllm",), min_length=1)
    """How to run vLLM, which may live in an environment of its own."""
    engine_arguments: EngineArguments = ()
    """More arguments for `vllm serve`. They come after Corral's, and so override them."""
    dtype: Annotated[Literal["float32", "bfloat16", "float16", "auto"], ANY_CASE] = "float32"
    """On a CPU, float32 answers about three times as fast as a checkpoint's usual bfloat16."""
    threads: int = Field(1, ge=1)
    """For each `transformers serve`. More than there are idle cores makes it far slower."""
    template: str = ""
    """A Jinja2 launch specification to use instead of the built-in one: its text, not a path."""

    @model_validator(mode="after")
    def _refuse_a_template_for_vllm(self) -> Self:
        if self.template and self.engine == "vllm":
            raise ValueError("a template starts a server like `transformers serve`, and not vLLM")
        return self

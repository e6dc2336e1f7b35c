"""What Preflight settles and every later stage follows."""

from typing import Literal

from corral.basics.values import Value
from corral.spec.submission import Submission
from corral.spec.weight_sets import WeightSet, sets_prefix


class Cache(Value):
    """The attention modules of a model that cache alike."""

    count: int
    heads: int
    """Into how many parts it can be split. A latent cache has one."""
    head_values: int
    """For each token and head: the key and the value together."""


class Shape(Value):
    """The dimensions that decide a model's KV cache and how it can be split across GPUs."""

    layers: int = 1
    heads: int = 1
    kv_heads: int = 1
    head_dim: int = 1
    latent_dim: int = 0
    """With latent attention, the values that a layer caches for each token."""
    ffn_width: int = 0
    expert_width: int = 0
    shared_expert_width: int = 0
    vocabulary: int = 0
    context_tokens: int | None = None
    caches: tuple[Cache, ...] = (Cache(count=1, heads=1, head_values=2),)
    state_bytes: int = 0
    """What recurrent layers keep for a sequence of any length."""


class Checkpoint(Value):
    architecture: str
    num_parameters: int
    """Of the served model: tied weights count once; scales, buffers and draft layers do not."""
    weights_bytes: int
    quantization: str = "none"
    """The format that it already has on the Hub."""
    needs_remote_code: bool = False
    shape: Shape = Shape()
    draft_parameters: int = 0
    """In layers for speculative decoding, which are stored but not loaded."""
    loaded_bytes: int = 0
    """What vLLM holds in GPU memory, where every wider float becomes 16 bits."""
    quantizable_parameters: int = 0
    """How many Corral's own quantization would shrink; 0 if it cannot quantize this model."""
    block_size: int = 0
    """The side of the square of weights that shares a scale, in block FP8."""
    group_size: int = 0
    """The run of weights that shares a scale, in integer formats."""
    quant_method: str = ""
    """As its config declares it. Several methods can store the same format."""
    plain_parts: tuple[str, ...] = ()
    """Of `attention`, `feed-forward` and `shared expert`, those with no groups or blocks."""
    format_features: tuple[str, ...] = ()
    """What else an engine must support to load its quantization."""
    adapter_parameters: int = 0
    """In an adapter of rank 1 on all its layers; 0 if it is not of a kind that takes them live."""


class Fit(Value):
    gpus: int
    """The tensor-parallel size of one replica; 0 on a CPU."""
    max_model_len: int
    """The context that it is served with."""
    lowered_from: int = 0
    """The context that was wanted, if memory allowed less."""
    max_num_seqs: int = 256
    """The most sequences that the engine runs at once."""
    host_memory_gib: int
    """Shared memory included, since Kubernetes counts it."""
    shared_memory_gib: int
    ephemeral_storage_gib: int
    quantizer_memory_gib: int = 0
    """What the uploader needs in addition when it quantizes."""
    quantizer_storage_gib: int = 0
    """For quantizing, and for merging an adapter."""
    memory_bytes: int = 0
    """What a replica claims on each of this machine's cards, or on a CPU of its memory."""
    card_share: float = 1
    """The part of each card's usable memory that this is."""
    kv_cache_bytes: int = 0
    """On a CPU, where an engine is told the size and not a share."""
    adapter_slots: int = 0
    """How many live adapters it runs in one batch; 0 if it takes none."""
    adapter_rank: int = 0
    """The highest that a slot holds."""
    arithmetic: tuple[str, ...] = ()
    """How these figures were reached, for people to read."""


class ChatSetup(Value):
    """What a server is started with, so that its chat route understands the model."""

    tool_parser: str = ""
    reasoning_parser: str = ""
    """Both are vLLM's names."""
    towers: Literal["none", "vision", "unloaded"] = "none"
    """What becomes of a multimodal model's encoders. Only images are ever served."""

    def covers(self, other: "ChatSetup") -> bool:
        """Whether its server gives a plain submission all that `other` would."""
        has_towers = self.towers == "vision" or other.towers != "vision"
        return has_towers and self.replace(towers=other.towers) == other


class Capabilities(Value):
    """What a deployed model can do through Corral."""

    tools: bool = False
    """It called a tool when it was probed."""
    reasoning: bool = False
    """It thought before it answered a probe."""
    images: bool = False
    """It took an image when it was probed."""
    structured_outputs: bool = False
    logprobs: bool = False


class AttemptRef(Value):
    """Whose a Job, service or process is. Corral deletes nothing that does not carry all three."""

    installation: str
    submission_id: str
    attempt: str

    @property
    def name(self) -> str:
        """The submission's name in Kubernetes."""
        return self.submission_id.replace("_", "-")


class Plan(Value):
    """The registry stores it, so a new field at any depth needs a default."""

    owner: AttemptRef
    submission: Submission
    checkpoint: Checkpoint
    weights: WeightSet
    fit: Fit
    chat: ChatSetup = ChatSetup()

    @property
    def for_server(self) -> "Plan":
        """What its server is started from, which knows nothing of a live adapter."""
        return self.replace(weights=self.weights.for_server)

    @property
    def adapter(self) -> str:
        """A live adapter's folder in a store, or else empty."""
        weights = self.weights
        return sets_prefix(self.owner.installation) + weights.digest if weights.live else ""

    def can_serve(self, submission: Submission, weights: WeightSet, chat: ChatSetup) -> bool:
        """Whether its server has the weights and the set-up that another submission needs."""
        is_set_up = submission.asks_for_formatting or self.chat.covers(chat)
        has_slot = not weights.live or weights.live.rank <= self.fit.adapter_rank
        return is_set_up and has_slot and self.weights.digest == weights.for_server.digest

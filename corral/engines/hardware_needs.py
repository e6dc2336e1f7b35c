"""What a model and its traffic ask of any hardware."""

from dataclasses import dataclass
from typing import Self

from corral.spec.plan import Checkpoint
from corral.spec.settings.hardware import PreflightPolicy
from corral.spec.submission import Submission
from corral.spec.weight_sets import GROUP_SIZES, WeightSet

GIB = 1024**3
PROCESS_BYTES = GIB  # Python with torch loaded.
_CONTEXT_STEP = 1024
_QUANTIZER_SHARDS = 3  # A shard as read, as quantized, and as written.


@dataclass(frozen=True)
class HardwareNeeds:
    checkpoint: Checkpoint
    mode: str
    """How the uploader quantizes it."""
    group_size: int
    download_bytes: int
    largest_file_bytes: int
    tokens: int
    """In a usual sequence, input and output together. The hardware is sized for these."""
    context_tokens: int
    """In the longest sequence, if memory allows. It is never lowered beyond `tokens`."""
    best_of: int
    requests: int
    merging_bytes: int = 0
    """The disk that the uploader needs to merge an adapter."""
    is_stored: bool = False
    """Whether the weights are on the machine already, so that nothing must be made."""
    machine_bytes: int = 0
    """The main memory that this machine has for all its model servers together."""
    adapter_slots: int = 0
    adapter_rank: int = 0
    """For live adapters, if they cost it neither a GPU nor any of its context."""
    has_adapter: bool = False
    """Whether it is started for one."""

    @classmethod
    def of(
        cls,
        checkpoint: Checkpoint,
        weights: WeightSet,
        submission: Submission,
        policy: PreflightPolicy,
    ) -> Self:
        recipe, params = weights.recipe, submission.generation_params
        own_context = checkpoint.shape.context_tokens or policy.max_context_tokens
        tokens = params.usual_input_tokens(own_context) + params.usual_output_tokens
        is_bounded = submission.asks_for_formatting and params.max_output_tokens
        longest = tokens if is_bounded else min(own_context, policy.max_context_tokens)
        return cls(
            checkpoint,
            mode=recipe.mode if recipe else "none",
            group_size=(recipe.group_size or 0) if recipe else checkpoint.group_size,
            download_bytes=weights.bytes_total,
            largest_file_bytes=weights.largest_file_bytes,
            tokens=tokens,
            context_tokens=max(tokens, longest),
            best_of=params.best_of,
            requests=policy.concurrency,
            merging_bytes=weights.merging_bytes,
        )

    @property
    def quantization(self) -> str:
        """The format that is served."""
        return self.checkpoint.quantization if self.mode == "none" else self.mode

    @property
    def saved_bytes(self) -> int:
        """By quantizing 16-bit weights. In w4a16 each group adds a 16-bit scale."""
        bits = {"none": 16, "fp8": 8, "w4a16": 4 + 16 / (self.group_size or GROUP_SIZES[0])}
        return int(self.checkpoint.quantizable_parameters * (16 - bits[self.mode]) / 8)

    @property
    def loaded_bytes(self) -> int:
        return self.checkpoint.loaded_bytes - self.saved_bytes

    @property
    def stored_bytes(self) -> int:
        return self.download_bytes - self.saved_bytes

    @property
    def quantizer_memory_bytes(self) -> int:
        working_bytes = PROCESS_BYTES + _QUANTIZER_SHARDS * self.largest_file_bytes
        return 0 if self.mode == "none" else working_bytes

    @property
    def scratch_bytes(self) -> int:
        quantizing_bytes = 0 if self.mode == "none" else self.download_bytes + self.stored_bytes
        return self.merging_bytes + quantizing_bytes

    def adapter_bytes(self, gpus: int = 1, value_bytes: int = 2) -> int:
        """All slots, on each GPU. Of an adapter's two matrices, only the wider is split."""
        values = self.adapter_slots * self.adapter_rank * self.checkpoint.adapter_parameters
        return value_bytes * (values + values // gpus) // 2

    def kv_bytes_per_token(self, gpus: int = 1, value_bytes: int = 2) -> int:
        """On each GPU. A latent cache is not split, and neither is a single KV head."""
        caches = self.checkpoint.shape.caches
        return value_bytes * sum(c.count * max(1, c.heads // gpus) * c.head_values for c in caches)

    def state_bytes(self, gpus: int = 1) -> int:
        return self.checkpoint.shape.state_bytes // gpus

    def sequence_bytes(self, gpus: int = 1, value_bytes: int = 2) -> int:
        """All that one usual sequence keeps on each GPU."""
        return self.tokens * self.kv_bytes_per_token(gpus, value_bytes) + self.state_bytes(gpus)

    def context_within(self, cache_bytes: float, gpus: int = 1, value_bytes: int = 2) -> int:
        """The longest sequence that a cache of this size holds, up to the one that is wanted."""
        token_bytes = max(1, self.kv_bytes_per_token(gpus, value_bytes))
        room = int(cache_bytes - self.state_bytes(gpus)) // token_bytes
        if room >= self.context_tokens:
            return self.context_tokens
        return max(self.tokens, room - room % _CONTEXT_STEP)

    def explain_context(self, tokens: int) -> str:
        if tokens < self.context_tokens:
            reason = f"all that fits of {self.context_tokens:,}"
        elif tokens == self.checkpoint.shape.context_tokens:
            reason = "the model's own"
        elif tokens == self.tokens:
            reason = "what the submission's limits need"
        else:
            reason = "the ceiling, policy.preflight.max_context_tokens"
        return f"Context: {tokens:,} tokens, which is {reason}."


def gib(size_bytes: float) -> str:
    return f"{size_bytes / GIB:,.1f}"

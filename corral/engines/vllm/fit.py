"""Fitting a model on a node of GPUs."""

import logging
import math
from dataclasses import dataclass, replace

from corral.basics.errors import RefusedError
from corral.basics.progress import format_bytes
from corral.basics.remedies import Option, Remedy
from corral.engines.hardware_needs import GIB, HardwareNeeds, gib
from corral.engines.vllm.splits import split_problem
from corral.engines.vllm.support import vllm_support
from corral.spec.plan import Fit
from corral.spec.settings.hardware import Gpu, PreflightPolicy
from corral.spec.weight_sets import GROUP_SIZES

log = logging.getLogger(__name__)

_SHARED_MEMORY_PER_GPU_GIB = 2
SCRATCH_GIB = 10  # Compiled kernels and logs.
_USUAL_SEQUENCES, _MOST_SEQUENCES = 256, 1024  # vLLM's defaults for small and for large GPUs.
_FEWEST_USEFUL_TOKENS = 320  # The shortest input that is allowed, and a standard reply.


def fit_gpus(
    needs: HardwareNeeds, gpu: Gpu, policy: PreflightPolicy, override: int | None = None
) -> Fit:
    """The fewest GPUs that hold the model and its traffic, or else the number asked for."""
    sizing = _Sizing(needs, gpu, policy)
    gpus = sizing.allow(override) if override else sizing.fewest()
    if gpus is None:
        raise RefusedError(
            f"The model does not fit on a node of {gpu.per_node} x {sizing.card}.",
            sizing.what_would_fit(),
            sizing.explain(range(1, gpu.per_node + 1)),
        )
    shared_gib = gpus * _SHARED_MEMORY_PER_GPU_GIB
    held_bytes = needs.largest_file_bytes + needs.adapter_bytes()
    adapters = f" + adapters {gib(needs.adapter_bytes())}" if needs.adapter_slots else ""
    worker_gib = policy.host_memory_per_gpu_gib + held_bytes / GIB
    host_gib = math.ceil(gpus * worker_gib) + shared_gib
    storage_gib = math.ceil(needs.stored_bytes / GIB) + SCRATCH_GIB
    context_tokens = needs.context_within(sizing.spare_bytes(gpus), gpus)
    return Fit(
        gpus=gpus,
        max_model_len=context_tokens,
        lowered_from=needs.context_tokens if context_tokens < needs.context_tokens else 0,
        max_num_seqs=sizing.most_sequences(gpus),
        host_memory_gib=host_gib,
        shared_memory_gib=shared_gib,
        ephemeral_storage_gib=storage_gib,
        quantizer_memory_gib=math.ceil(needs.quantizer_memory_bytes / GIB),
        quantizer_storage_gib=math.ceil(needs.scratch_bytes / GIB),
        arithmetic=(
            *sizing.explain(range(override or 1, gpus + 1)),
            needs.explain_context(context_tokens),
            f"Host memory: {gpus} x (worker {policy.host_memory_per_gpu_gib:g} + largest shard "
            f"{gib(needs.largest_file_bytes)}{adapters}) + shared {shared_gib}, rounded up: "
            f"{host_gib} GiB.",
            f"Ephemeral storage: files {gib(needs.stored_bytes)} + scratch {SCRATCH_GIB}, "
            f"rounded up: {storage_gib} GiB.",
        ),
    )


def fit_share(
    needs: HardwareNeeds, gpu: Gpu, policy: PreflightPolicy, override: int | None = None
) -> Fit:
    """As `fit_gpus`, but a model that fits on one card takes only as much of it as it needs."""
    fit, whole = fit_gpus(needs, gpu, policy, override), _Sizing(needs, gpu, policy)
    longest_bytes = replace(needs, tokens=fit.max_model_len).sequence_bytes()
    wanted_bytes = whole.fixed_bytes(1) + max(whole.kv_bytes(1), longest_bytes)
    share = math.ceil(wanted_bytes / whole.usable_bytes * 100) / 100
    if fit.gpus > 1 or share >= 1:
        return fit.replace(memory_bytes=int(whole.usable_bytes))
    utilization = {"gpu_memory_utilization": policy.gpu_memory_utilization * share}
    part = replace(whole, policy=policy.replace(**utilization))
    line = f"It takes {gib(part.usable_bytes)} GiB of one card, and others may have the rest."
    shared = {"memory_bytes": int(part.usable_bytes), "card_share": share}
    shared |= {"max_num_seqs": part.most_sequences(1)}
    return fit.replace(**shared, arithmetic=(*fit.arithmetic, line))


@dataclass(frozen=True)
class _Sizing:
    needs: HardwareNeeds
    gpu: Gpu
    policy: PreflightPolicy

    @property
    def card(self) -> str:
        return f"{self.gpu.model or 'GPU'} ({self.gpu.memory_gib:.4g} GiB)"

    @property
    def usable_bytes(self) -> float:
        return self.gpu.memory_gib * GIB * self.policy.gpu_memory_utilization

    @property
    def sequences(self) -> int:
        return self.needs.requests * self.needs.best_of

    def split_problem(self, gpus: int) -> str | None:
        padding = vllm_support(self.gpu.vendor).amended(self.policy).vocabulary_padding
        return split_problem(self.needs, gpus, padding)

    def splits(self, most: int) -> list[int]:
        return [gpus for gpus in range(1, most + 1) if not self.split_problem(gpus)]

    def fixed_bytes(self, gpus: int) -> float:
        weights_bytes = self.needs.loaded_bytes / gpus + self.needs.adapter_bytes(gpus)
        return weights_bytes + self.policy.gpu_overhead_gib * GIB

    def kv_bytes(self, gpus: int) -> int:
        return self.sequences * self.needs.sequence_bytes(gpus)

    def needed_bytes(self, gpus: int) -> float:
        return self.fixed_bytes(gpus) + self.kv_bytes(gpus)

    def spare_bytes(self, gpus: int) -> int:
        return max(0, int(self.usable_bytes - self.fixed_bytes(gpus)))

    def room_sequences(self, gpus: int) -> int:
        return self.spare_bytes(gpus) // self.needs.sequence_bytes(gpus)

    def most_sequences(self, gpus: int) -> int:
        """No more than the cache holds: a hybrid model does not start without room for each."""
        wanted = min(max(self.sequences, _USUAL_SEQUENCES), _MOST_SEQUENCES)
        return min(wanted, self.room_sequences(gpus))

    def fits(self, gpus: int) -> bool:
        return self.needed_bytes(gpus) <= self.usable_bytes

    def fewest(self) -> int | None:
        return next((gpus for gpus in self.splits(self.gpu.per_node) if self.fits(gpus)), None)

    def allow(self, gpus: int) -> int:
        """An operator may accept a small KV cache, but not a server that cannot start."""
        if gpus > self.gpu.per_node:
            problem = f"a node has only {self.gpu.per_node}"
        elif not (problem := self.split_problem(gpus) or ""):
            room = self.room_sequences(gpus)
            problem = "" if room else "they lack the memory for even one request"
        if problem:
            fewest = self.fewest()
            raise RefusedError(
                f"The model cannot run on {gpus} x {self.card}: {problem}.",
                f"Leave out the GPU count; it fits on {fewest}."
                if fewest
                else self.what_would_fit(),
                self.explain(range(gpus, gpus + 1)) if gpus <= self.gpu.per_node else (),
            )
        if not self.fits(gpus):
            log.warning(
                "On %d x %s the KV cache holds %d of the %d sequences that policy asks for, "
                "so requests will queue under load.",
                *(gpus, self.card, room, self.sequences),
            )
        return gpus

    def explain(self, counts: range) -> list[str]:
        needs = self.needs
        state = (
            f" and {format_bytes(size)} of state a sequence"
            if (size := needs.state_bytes())
            else ""
        )
        return [
            f"Each {self.card} offers {gib(self.usable_bytes)} GiB at a utilization of "
            f"{self.policy.gpu_memory_utilization:g}.",
            f"KV cache: {needs.requests} requests x best_of {needs.best_of} x {needs.tokens:,} "
            f"tokens, at {needs.kv_bytes_per_token():,} bytes a token{state} on one GPU.",
            *(f"{n} {'GPU' if n == 1 else 'GPUs'}: {self._verdict(n)}." for n in counts),
        ]

    def _verdict(self, gpus: int) -> str:
        needs = self.needs
        adapters = f" + adapters {gib(needs.adapter_bytes(gpus))}" if needs.adapter_slots else ""
        return self.split_problem(gpus) or (
            f"weights {gib(needs.loaded_bytes / gpus)}{adapters} + KV cache "
            f"{gib(self.kv_bytes(gpus))} + overhead {self.policy.gpu_overhead_gib:g} = "
            f"{gib(self.needed_bytes(gpus))} GiB each: {'fits' if self.fits(gpus) else 'too much'}"
        )

    def what_would_fit(self) -> str:
        """The remedy for a model that is too large. Each change in it is enough by itself."""
        needs, options = self.needs, list[str]()
        if needs.checkpoint.quantizable_parameters:
            for mode, group_sizes in (("fp8", (0,)), ("w4a16", GROUP_SIZES)):
                smaller = (replace(needs, mode=mode, group_size=size) for size in group_sizes)
                counts = (replace(self, needs=each).fewest() for each in smaller)
                if gpus := next(filter(None, counts), None):
                    options.append(Remedy(Option("quantization", mode), f" (GPUs: {gpus})"))
        widest = self.splits(self.gpu.per_node)[-1]
        room = self.room_sequences(widest)
        cache_bytes = self.spare_bytes(widest) // self.sequences - needs.state_bytes(widest)
        tokens = cache_bytes // max(1, needs.kv_bytes_per_token(widest))
        if tokens >= _FEWEST_USEFUL_TOKENS:
            options.append(f"at most {tokens:,} input plus output tokens")
        if best_of := room // needs.requests:
            options.append(f"a best_of of at most {best_of}")
        if requests := room // needs.best_of:
            options.append(f"a policy.preflight.concurrency of at most {requests}")
        memory_gib = self.needed_bytes(widest) / self.policy.gpu_memory_utilization / GIB
        last = f"GPUs with at least {math.ceil(memory_gib):,} GiB each."
        return Remedy("It would fit with ", *(Remedy(each, "; or ") for each in options), last)

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.basics.errors import RefusedError
from corral.engines.hardware_needs import GIB, HardwareNeeds
from corral.engines.vllm.fit import fit_gpus
from corral.spec.plan import Checkpoint, Shape
from corral.spec.settings.hardware import Gpu, PreflightPolicy

H200 = Gpu(vendor="nvidia", model="H200", memory_gib=140, per_node=8)
POLICY = PreflightPolicy()  # Leaves 122 GiB of an H200 for weights and KV cache.


def needs(weights_gib, *, block_size=0, group_size=0, tokens=1024, best_of=1, **shape):
    """Unless `shape` changes it, 1024 tokens take a quarter of a GiB."""
    size = int(weights_gib * GIB)
    checkpoint = Checkpoint(
        architecture="TestForCausalLM",
        num_parameters=size // 2,
        weights_bytes=size,
        loaded_bytes=size,
        quantizable_parameters=0 if block_size or group_size else size // 2,
        block_size=block_size,
        shape=Shape(**{"layers": 64, "heads": 64, "kv_heads": 8, "head_dim": 128} | shape),
    )
    sizes = size, 5 * GIB, tokens, tokens
    return HardwareNeeds(checkpoint, "none", group_size, *sizes, best_of, requests=8)


@pytest.mark.parametrize(("weights_gib", "context"), [(100, 32_768), (117.9, 16_384), (120, 8192)])
def test_a_long_context_costs_no_gpu_and_is_lowered_to_what_fits(weights_gib, context):
    fit = fit_gpus(replace(needs(weights_gib), context_tokens=32_768), H200, POLICY)
    assert (fit.gpus, fit.max_model_len) == (1, context)
    assert ("all that fits of 32,768" in " ".join(fit.arithmetic)) == (context < 32_768)


@pytest.mark.parametrize(
    ("work", "gpus"),
    [
        (needs(120), 1),
        (needs(120.1), 2),
        (needs(120, tokens=1025), 2),
        (needs(120, best_of=2), 2),
        (needs(300), 4),
        (needs(300, heads=96), 4),
        (needs(300, heads=96, kv_heads=12), 3),
        (needs(500, kv_heads=2), 8),
        (needs(242), 2),
        (needs(242, latent_dim=2048), 4),
        (replace(needs(480), mode="fp8"), 2),
        (replace(needs(480), mode="w4a16", group_size=128), 2),
        (replace(needs(460), mode="w4a16", group_size=128), 1),
    ],
)
def test_the_fewest_gpus_that_fit_are_chosen(work, gpus):
    assert fit_gpus(work, H200, POLICY).gpus == gpus


def test_host_resources_follow_the_gpus_and_the_files():
    fit = fit_gpus(needs(300), H200, POLICY)
    assert (fit.shared_memory_gib, fit.host_memory_gib, fit.ephemeral_storage_gib) == (8, 60, 310)
    assert (fit.quantizer_memory_gib, fit.quantizer_storage_gib) == (0, 0)
    assert (
        "4 GPUs: weights 75.0 + KV cache 0.5 + overhead 4 = 79.5 GiB each: fits." in fit.arithmetic
    )
    fit = fit_gpus(replace(needs(300), mode="fp8"), H200, POLICY)
    assert fit.ephemeral_storage_gib == 160
    assert (fit.quantizer_memory_gib, fit.quantizer_storage_gib) == (16, 450)


@pytest.mark.parametrize(
    ("work", "reason"),
    [
        (needs(500, block_size=128, expert_width=1536), "1536 / 8 is not a multiple of 128"),
        (needs(500, group_size=128, ffn_width=27136), "27136 / 8 is not a multiple of 128"),
        (needs(500, heads=28, kv_heads=4), "28 attention heads do not divide by 8"),
    ],
)
def test_a_split_that_vllm_would_reject_is_never_chosen(work, reason):
    with pytest.raises(RefusedError, match=reason) as refusal:
        fit_gpus(work, H200, POLICY)
    assert refusal.value.remedy.endswith("GPUs with at least 144 GiB each.")


def test_every_remedy_offered_would_really_fit():
    work = needs(900, tokens=4096, best_of=16)
    with pytest.raises(RefusedError, match="does not fit on a node of 8 x H200") as refusal:
        fit_gpus(work, H200, POLICY)

    def offered(pattern):
        return int(re.search(pattern, refusal.value.remedy.replace(",", ""))[1])

    assert fit_gpus(replace(work, mode="fp8"), H200, POLICY).gpus == offered(r"fp8 \(GPUs: (\d)")
    larger = H200.model_copy(update={"memory_gib": offered(r"at least (\d+) GiB")})
    assert fit_gpus(work, larger, POLICY).gpus == 8
    for name, most in {
        "tokens": offered(r"at most (\d+) input"),
        "best_of": offered(r"best_of of at most (\d+)"),
        "requests": offered(r"concurrency of at most (\d+)"),
    }.items():
        assert fit_gpus(replace(work, **{name: most}), H200, POLICY).gpus == 8
        with pytest.raises(RefusedError):
            fit_gpus(replace(work, **{name: most + 1}), H200, POLICY)


def test_the_operator_can_ask_for_more_gpus_or_accept_a_smaller_cache(caplog):
    assert fit_gpus(needs(10), H200, POLICY, override=4).gpus == 4
    assert not caplog.text
    assert fit_gpus(needs(121), H200, POLICY, override=1).gpus == 1
    assert "holds 4 of the 8 sequences" in caplog.text


@pytest.mark.parametrize(
    ("gpus", "reason"), [(1, "lack the memory"), (3, "do not divide"), (16, "only 8")]
)
def test_an_override_that_cannot_start_is_refused(gpus, reason):
    with pytest.raises(RefusedError, match=reason) as refusal:
        fit_gpus(needs(200), H200, POLICY, override=gpus)
    assert "fits on 2" in refusal.value.remedy


@given(st.integers(1, 1000), st.integers(1, 16), st.integers(1, 12), st.integers(1, 64))
def test_the_choice_is_the_smallest_valid_one(weights_gib, kv_heads, group, best_of):
    heads = kv_heads * group
    valid = [
        n
        for n in range(1, 9)
        if heads % n == 0
        and (kv_heads % n == 0 or n % kv_heads == 0)
        and weights_gib / n + best_of * max(1, kv_heads / n) / 4 <= 122
    ]
    try:
        work = needs(weights_gib, heads=heads, kv_heads=kv_heads, best_of=best_of)
        chosen = [fit_gpus(work, H200, POLICY).gpus]
    except RefusedError:
        chosen = []
    assert chosen == valid[:1]


@pytest.mark.parametrize(
    ("work", "sequences"),
    [
        (needs(120), 8),
        (needs(100), 88),
        (needs(10), 256),
        (needs(10, best_of=40), 320),
        (needs(10, best_of=200, tokens=128), 1024),
    ],
)
def test_the_engine_runs_no_more_sequences_than_its_cache_holds(work, sequences):
    assert fit_gpus(work, H200, POLICY).max_num_seqs == sequences

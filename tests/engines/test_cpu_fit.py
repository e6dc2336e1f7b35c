from dataclasses import replace

import pytest

from corral.basics.errors import RefusedError
from corral.engines.cpu_fit import fit_memory
from corral.engines.hardware_needs import GIB, HardwareNeeds
from corral.spec.plan import Checkpoint


def needs(mode="none", machine_gib=100):
    """8 GiB of 16-bit weights, in shards of 2 GiB."""
    checkpoint = Checkpoint(
        architecture="TestForCausalLM",
        num_parameters=4 * GIB,
        weights_bytes=8 * GIB,
        quantizable_parameters=4 * GIB,
    )
    found = HardwareNeeds(checkpoint, mode, 0, 8 * GIB, 2 * GIB, 1024, 1024, best_of=1, requests=8)
    return replace(found, machine_bytes=machine_gib * GIB)


def test_the_context_is_lowered_to_what_memory_holds():
    long = replace(needs(), context_tokens=32_768)
    room = 17 * GIB + 5000 * long.kv_bytes_per_token(value_bytes=4)
    for memory_bytes, context in [(room, 4096), (18 * GIB, 32_768)]:
        fit = fit_memory(replace(long, machine_bytes=memory_bytes), "float32")
        assert fit.max_model_len == context


def test_memory_is_reckoned_at_the_dtype_that_the_server_loads():
    with pytest.raises(RefusedError, match=r"needs 17\.0 GiB of memory") as refusal:
        fit_memory(needs("fp8", 12), "float32")
    assert "bfloat16" in refusal.value.remedy
    assert fit_memory(needs(machine_gib=12), "bfloat16").host_memory_gib == 10

from dataclasses import replace

import pytest

from corral.basics.errors import RefusedError
from corral.clusters.hardware_needs import GIB, HardwareNeeds
from corral.clusters.local.fit import Machine, fit_machine
from corral.spec.plan import Checkpoint


def needs(mode="none"):
    """8 GiB of 16-bit weights, in shards of 2 GiB."""
    checkpoint = Checkpoint(
        architecture="TestForCausalLM",
        num_parameters=4 * GIB,
        weights_bytes=8 * GIB,
        quantizable_parameters=4 * GIB,
    )
    return HardwareNeeds(checkpoint, mode, 0, 8 * GIB, 2 * GIB, 1024, 1024, best_of=1, requests=8)


def test_the_context_is_lowered_to_what_memory_holds():
    long = replace(needs(), context_tokens=32_768)
    room = 17 * GIB + 5000 * long.kv_bytes_per_token(value_bytes=4)
    for memory_bytes, context in [(room, 4096), (18 * GIB, 32_768)]:
        fit = fit_machine(long, Machine(memory_bytes, 0), "float32", is_stored=True)
        assert fit.max_model_len == context


def test_memory_is_reckoned_at_the_dtype_that_the_server_loads():
    machine = Machine(memory_bytes=12 * GIB, disk_bytes=100 * GIB)
    with pytest.raises(RefusedError, match=r"needs 17\.0 GiB of memory") as refusal:
        fit_machine(needs("fp8"), machine, "float32", is_stored=False)
    assert "bfloat16" in refusal.value.remedy
    assert fit_machine(needs(), machine, "bfloat16", is_stored=False).host_memory_gib == 10


def test_disk_is_needed_only_for_weights_that_are_not_stored_yet():
    machine = Machine(memory_bytes=100 * GIB, disk_bytes=7 * GIB)
    with pytest.raises(RefusedError, match=r"needs 8\.0 GiB of disk"):
        fit_machine(needs(), machine, "float32", is_stored=False)
    assert fit_machine(needs(), machine, "float32", is_stored=True).gpus == 0


def test_quantizing_needs_disk_for_the_source_as_well():
    machine = Machine(memory_bytes=100 * GIB, disk_bytes=11 * GIB)
    with pytest.raises(RefusedError, match=r"needs 16\.0 GiB of disk"):
        fit_machine(needs("fp8"), machine, "float32", is_stored=False)

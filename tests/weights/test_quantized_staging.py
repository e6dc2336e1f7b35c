"""Staging through the quantizer, which is the one path that has the whole model on a disk."""

import pytest

from corral.spec.settings.storage import StoreSettings
from corral.weights.scratch import scratch_set, sweep_scratch
from corral.weights.stored import StoredSet
from tests.fixtures.staging import REPO


@pytest.mark.slow
@pytest.mark.torch
def test_weights_in_the_bucket_are_quantized_without_the_hub(hub, to_bucket, tiny_folder, home):
    hub.publish(REPO, tiny_folder)
    plain, fp8 = (to_bucket.chosen(REPO, mode) for mode in ("none", "fp8"))
    original = to_bucket.stage(plain)
    hub.served.clear()

    quantized = to_bucket.stage(fp8)

    stored = to_bucket.stored(fp8)
    assert (hub.bytes_served, quantized.bytes_copied) == (0, original.bytes_total)
    assert quantized.uri != original.uri
    assert b"quantization_config" in stored.read("config.json")
    assert stored.manifest().recipe == fp8.recipe
    assert stored.verify(stored.manifest(), full=True) == {}
    assert list((home / "scratch").iterdir()) == []


def test_a_sweep_takes_abandoned_scratch_and_spares_what_is_in_use(home):
    with scratch_set(StoredSet(StoreSettings(), "test", "0" * 64), 0) as in_use:
        (home / "scratch/abandoned/deep").mkdir(parents=True)

        sweep_scratch()

        assert list((home / "scratch").iterdir()) == [in_use.settings.folder]

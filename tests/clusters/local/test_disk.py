from dataclasses import replace

import pytest

from corral.basics.errors import RefusedError
from corral.clusters.local.disk import fit_disk
from corral.engines.cpu_fit import fit_memory
from corral.engines.hardware_needs import GIB
from tests.engines.test_cpu_fit import needs

FIT = fit_memory(needs(), "float32")


def test_disk_is_needed_only_for_weights_that_are_not_stored_yet():
    with pytest.raises(RefusedError, match=r"needs 8\.0 GiB of disk"):
        fit_disk(FIT, needs(), 7 * GIB)
    fit = fit_disk(FIT, replace(needs(), is_stored=True), 7 * GIB)
    assert fit.arithmetic[1] == "Disk: 0.0 GiB more, of 7.0 free."


def test_quantizing_needs_disk_for_the_source_as_well():
    with pytest.raises(RefusedError, match=r"needs 16\.0 GiB of disk"):
        fit_disk(FIT, needs("fp8"), 11 * GIB)

"""Finding GPUs and sharing them out, against stand-ins for the drivers and for vLLM."""

import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pynvml
import pytest

from corral.basics.errors import RefusedError, TransientError
from corral.clusters.factory import cards_in, with_hardware
from corral.clusters.local.cards import find_gpus
from corral.controller.cards import card_use
from corral.engines.vllm.version import require_version
from corral.registry.budget import ask_for_gpus
from tests.programs import ROOT
from tests.standins.gpus import GIB, Gpu, install_amd, install_nvidia

VLLM = ["env", f"PYTHONPATH={ROOT}", sys.executable, "-m", "tests.standins.vllm"]
NO_PROCESS = 2**22 + 1


@pytest.fixture
def box(rig, monkeypatch):
    """An installation that has vLLM, in a folder whose path is short enough for a socket."""
    rig.changes = {"local": {"template": "", "vllm_command": VLLM}, "share_servers": False}
    with rig.at_short_path(monkeypatch):
        yield rig


@pytest.mark.parametrize(
    ("visible", "expected"),
    [(None, [0, 1, 2]), ("", []), ("2,0", [2, 0]), ("1,-1,2", [1]), ("GPU-2f3c", [2]), ("7", [])],
)
def test_cuda_visible_devices_is_read_as_cuda_reads_it(monkeypatch, visible, expected):
    install_nvidia(monkeypatch, [Gpu()] * 3)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [card.index for card in find_gpus()] == expected


@pytest.mark.parametrize("install", [install_nvidia, install_amd])
def test_memory_that_others_hold_is_counted_and_ours_is_not_counted_twice(monkeypatch, install):
    ours, theirs = os.getpid(), os.getppid()
    in_a_container = Gpu(held={NO_PROCESS: 30 * GIB})
    install(monkeypatch, [Gpu(held={ours: 20 * GIB, theirs: 10 * GIB}), in_a_container])
    seen, unseen = find_gpus({ours})
    assert seen.free_bytes(20 * GIB) == unseen.free_bytes(20 * GIB) == 50 * GIB
    assert unseen.free_bytes(40 * GIB) == 40 * GIB


def test_a_broken_driver_is_an_error_and_a_missing_one_is_no_gpu(monkeypatch):
    install_nvidia(monkeypatch, [Gpu()], pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
    assert find_gpus() == []
    install_nvidia(monkeypatch, [Gpu()], pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)
    with pytest.raises(TransientError, match="NVIDIA's driver cannot report"):
        find_gpus()


def test_vllm_is_chosen_where_there_is_a_gpu_and_it_is_installed(box, monkeypatch, caplog):
    caplog.set_level("INFO")
    assert with_hardware(box.settings).local.engine == "transformers"
    assert "vLLM would answer many at once" in caplog.text
    install_nvidia(monkeypatch, [Gpu("NVIDIA T4", 16 * GIB), Gpu(), Gpu()])
    found = with_hardware(box.settings)
    assert (found.local.engine, found.gpu.per_node, found.gpu.memory_gib) == ("vllm", 2, 80)
    with pytest.raises(RefusedError, match="There is no program nowhere"):
        with_hardware(box.settings_with(local={"engine": "vllm", "vllm_command": ["nowhere"]}))


def test_a_vllm_that_is_too_old_or_untested_is_named(caplog):
    with pytest.raises(RefusedError, match=r"vLLM 0\.9\.1 is too old"):
        require_version(("sh", "-c", "echo INFO loading; echo 0.9.1"))
    assert require_version(("sh", "-c", "echo 7.0.0+rocm")) == "7.0.0+rocm"
    assert "vLLM 7.0.0+rocm is untested" in caplog.text


def test_racing_deploys_cannot_overbook_a_card(database_url, rig, monkeypatch):
    install_nvidia(
        monkeypatch, [Gpu(), Gpu(unlisted_bytes=10 * GIB, held={os.getppid(): 50 * GIB})]
    )
    need = {"cards": 1, "model": Gpu.model, "memory_bytes": 30 * GIB}
    names = [rig.join_on_paper(rig.submit(), str(n)).server_id for n in range(6)]
    for name in names:
        rig.registry.servers._note(name, need=need)
    cards = cards_in(rig.cluster, rig.registry.installation)

    def ask(name):
        return ask_for_gpus(rig.registry.database, name, 1, rig.settings, cards).admitted

    with ThreadPoolExecutor(6) as threads:
        assert sum(threads.map(ask, names * 3)) >= 1
    assert list(map(ask, names)).count(True) == 2
    assert [use.free_bytes // GIB for use in card_use(rig.registry, rig.settings)[:2]] == [12, 20]


@pytest.mark.slow
def test_small_models_share_a_card_behind_sockets_that_only_their_user_reaches(box, monkeypatch):
    install_nvidia(monkeypatch, [Gpu(held={os.getppid(): 78 * GIB}), Gpu(), Gpu()])
    box.changes["policy"] = {"scaling": {"min_awake_seconds": 0}}
    box.stage_ahead()
    first, _ = box.deploy_here(), box.deploy_here()

    assert len(box.processes()) == 2
    for process in box.processes():
        [share] = (it for it in process.cmdline() if it.startswith("--gpu-memory-utilization="))
        assert 0.05 <= float(share.partition("=")[2]) < 0.1
        assert (process.environ()["CUDA_VISIBLE_DEVICES"], process.net_connections()) == ("1", [])
    folder = Path(first.endpoint.removeprefix("unix:")).parent
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700

    large = box.deploy_here({"gpus": 2})

    assert "GPUBudget" in [stage.name for stage in large.stages]
    [process] = box.processes()  # The small ones sleep to make room.
    assert process.environ()["CUDA_VISIBLE_DEVICES"] == "1,2"
    assert {"--tensor-parallel-size=2", "--gpu-memory-utilization=0.9"} <= set(process.cmdline())


@pytest.mark.slow
def test_on_amd_the_amd_stage_runs(box, monkeypatch):
    install_amd(monkeypatch, [Gpu("AMD Instinct MI300X", 192 * GIB)])
    box.stage_ahead()

    states = {stage.name: stage.state for stage in box.deploy_here().stages}

    assert (states["VLLMUploader"], states["VLLMUploaderAMD"]) == ("Skipped", "Completed")
    [process] = box.processes()
    assert (
        process.environ()["HIP_VISIBLE_DEVICES"] == process.environ()["CUDA_VISIBLE_DEVICES"] == "0"
    )

"""Adapters that join their base's server, from their deploy to their teardown."""

import numpy as np
import pytest

from corral.controller.waking import awake
from corral.spec.weight_sets import MANIFEST_NAME
from tests.clusters.local.test_cards import VLLM
from tests.controller.test_replicas import bound
from tests.controller.test_sleep import put_to_sleep
from tests.deadlines import patiently
from tests.fleet import no_secrets
from tests.programs import wait_until
from tests.rig import TINY
from tests.standins.adapters import QUERY, lora, write_adapter
from tests.standins.engine import REPLIES

pytestmark = pytest.mark.slow


@pytest.fixture
def deploy(rig, fleet, tmp_path, monkeypatch):
    """An adapter that `says` this, on the stand-in for vLLM. The base is staged already."""

    def deploy(says, **options):
        folder = write_adapter(tmp_path / f"says-{says}", TINY, says=says, **options)
        return rig.deploy_here(str(folder))

    if rig.kube:
        rig.kube.node.runs_sidecars = True
    else:
        rig.changes = {"local": {"engine": "vllm", "template": "", "vllm_command": VLLM}}
    with rig.at_short_path(monkeypatch):
        yield deploy


def disks(rig):
    if not rig.kube:
        return [rig.home]
    return [rig.kube.node.folder / pod.address for pod in rig.kube.node.running()]


@pytest.mark.parametrize(
    "rig", [pytest.param("local-s3", marks=pytest.mark.chaos), "kserve"], indirect=True
)
def test_each_adapter_answers_for_itself_wherever_its_server_goes(rig, fleet, deploy, app):
    records = {says: deploy(says) for says in ("Arr.", "Alas.")}
    assert [(it.status, it.adapter, it.error) for it in records.values()] == 2 * [
        ("deployed", "live", None)
    ]
    pirate, poet = (each.submission_id for each in records.values())
    assert len(rig.registry.servers.in_use()) == 1
    assert sum(key.endswith("/model.safetensors") for key in rig.stored()) == 1

    def said():
        return {(app.text(pirate, user=f"{n}"), app.text(poet, user=f"{n}")) for n in range(6)}

    with fleet.controlled():
        put_to_sleep(fleet, pirate)
        if not rig.kube:  # A wake fetches what the cache has lost.
            rig.weights(rig.registry.attempt(poet).plan).cached().delete(patiently())
        assert said() == {("Arr.", "Alas.")}
        bound(fleet, pirate, 2, 2)
        fleet.settled(pirate, replicas=2)
        assert said() == {("Arr.", "Alas.")}

        with app.chatting(poet) as results:
            rig.run("teardown", pirate)
            digest = records["Arr."].served_model_name
            wait_until(lambda: not any(any(it.glob(f"**/{digest}/*")) for it in disks(rig)))
        assert set(results) == {"Alas."} and not any(digest in key for key in rig.stored())
    rig.run("teardown", poet)
    assert rig.leftovers() == []


def test_a_bad_adapter_fails_alone_and_one_in_use_keeps_its_files(rig, fleet, deploy, app):
    assert not rig.plan().fit.adapter_slots  # On a CPU, a base alone is spared their cost.
    good, base = deploy("Arr.").submission_id, rig.deploy()
    assert len(rig.registry.servers.in_use()) == 1
    before, engines = set(rig.stored()), rig.running()

    diverged = lora() | {f"{QUERY}.lora_B.weight": np.full((128, 4), np.nan, np.float32)}
    failures = deploy("NaN", tensors=diverged).error, deploy("").error

    assert [each.stage for each in failures] == ["VLLMUploader", "VLLMDeployer"]
    assert "not finite" in failures[0].message and "changes nothing" in failures[1].message
    assert (app.text(good), app.text(base) in REPLIES) == ("Arr.", True)
    assert (set(rig.stored()), rig.running()) == (before, engines)

    with awake(rig.registry, rig.registry.attempt(good), no_secrets) as attempt:
        teardown = rig.start("teardown", good)
        rig.wait_for_stage("VLLMDeleter")
        assert rig.ask(attempt.endpoint) == ("Arr.",)
        assert rig.registry.record(good).stages[-1].state == "Running"
    teardown.finish()
    assert sum(path.endswith(MANIFEST_NAME) for path in rig.stored()) == 1
    assert (app.text(base) in REPLIES, rig.running()) == (True, engines)

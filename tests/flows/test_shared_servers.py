"""Variants of one model on one server, on both back ends."""

import os
import signal

import httpx
import pytest

from tests.programs import wait_until

pytestmark = pytest.mark.slow

BOTH = pytest.mark.parametrize("rig", ["local", "kserve"], indirect=True)
SWEEP = {"stress": {"concurrency": [2]}}


def engines(rig):
    return rig.kube.running("kserve-container") if rig.kube else list(rig.processes())


@BOTH
def test_a_variant_adopts_the_server_has_its_own_checks_and_outlasts_the_first(rig):
    rig.changes = {"policy": {"family_friendly": {"judge": {"kind": "embedded"}}}}  # No context.
    rig.stage_ahead()
    first = rig.deploy_here(policy=SWEEP)
    [engine] = engines(rig)
    second = rig.deploy_here({"generation_params": {"temperature": 0.5}}, policy=SWEEP)
    failed = rig.deploy_here(policy={"stress": {"max_p95_seconds": 1e-6}})

    assert [each.status for each in (first, second, failed)] == ["deployed", "deployed", "failed"]
    shared = [each.name for each in second.stages if each.message == f"shares {first.server_id}"]
    assert shared == ["VLLMUploader", "VLLMTemplater", "VLLMDeployer"]
    assert (second.stress.sanity, second.stress.requests, second.family_friendly_score) == (1, 2, 1)
    assert (len(first.stress.sweep), len(second.stress.sweep)) == (1, 0)
    [listed] = rig.run("servers")
    assert listed["submission_ids"] == [first.submission_id, second.submission_id]
    assert (listed["gpus"], listed["replicas"]) == (int(bool(rig.kube)), 1)
    assert (listed["state"], listed["engine"]) == ("ready", "vllm" if rig.kube else "transformers")

    rig.run("teardown", first.submission_id)

    assert (rig.reconcile(), engines(rig)) == ([], [engine])
    request = {"model": second.served_model_name, "prompt": "Hi", "max_tokens": 9}
    assert httpx.post(f"{second.endpoint}/v1/completions", json=request, timeout=60).is_success
    assert rig.run("show", second.submission_id)["server_health"] == "healthy"
    rig.run("teardown", second.submission_id)
    assert rig.leftovers() == []


def test_a_variant_starts_a_server_again_that_has_died_unnoticed(rig):
    rig.stage_ahead()
    first = rig.deploy_here()
    rig.kill_processes()
    wait_until(lambda: not rig.processes())

    second = rig.deploy_here()

    assert second.server_id == first.server_id
    assert rig.answers(first.submission_id) and rig.answers(second.submission_id)


def test_the_one_that_a_server_is_named_after_adopts_it_if_another_starts_it_first(rig):
    overtaken = rig.start_deploy(hold=("Preflight", "ends")).wait_until_held()
    starter = rig.deploy_here()
    overtaken.release()

    stages = overtaken.finish()["stages"]

    shared = [each["name"] for each in stages if each["message"] == f"shares {starter.server_id}"]
    assert shared == ["VLLMUploader", "VLLMTemplater", "VLLMDeployer"]


@pytest.mark.chaos
@BOTH
def test_of_ten_variants_at_once_one_starts_the_server(rig):
    rig.changes = {"gpu_budget": 1}
    records = [each.finish() for each in [rig.start_deploy() for _ in range(10)]]

    deployers = [
        it["state"] for each in records for it in each["stages"] if it["name"] == "VLLMDeployer"
    ]
    assert sorted(deployers) == ["Completed", *["Skipped"] * 9]
    assert len(engines(rig)) == len({each["server_id"] for each in records}) == 1
    for each in [rig.start("teardown", record["submission_id"]) for record in records]:
        each.finish()
    assert rig.leftovers() == []


@pytest.mark.parametrize(
    ("rig", "stage", "moment", "end"),
    [
        pytest.param(
            *case,
            marks=() if case == ("local", "VLLMDeployer", "ends", "killed") else pytest.mark.chaos,
        )
        for place in ("local", "kserve")
        for rest in (
            ("VLLMUploader", "begins", "killed"),
            ("VLLMDeployer", "begins", "interrupted"),
            ("VLLMDeployer", "ends", "killed"),
            ("VLLMDeployer", "ends", "interrupted"),
        )
        for case in [(place, *rest)]
    ],
    indirect=["rig"],
)
def test_when_the_one_that_starts_the_server_ends_the_next_goes_on(rig, stage, moment, end):
    starter = rig.start_deploy(hold=(stage, moment)).wait_until_held()
    variant = rig.start_deploy(hold=("StressChecker", "begins"))
    wait_until(lambda: len(rig.registry.servers.in_use()[0].users) == 2)

    os.kill(starter.process.pid, signal.SIGKILL if end == "killed" else signal.SIGINT)
    starter.process.join()
    variant.wait_until_held()
    rig.reconcile()
    variant.release()

    name = variant.finish()["submission_id"]
    assert [each.status for each in rig.registry.records()] == ["failed", "deployed"]
    assert rig.answers(name) and len(engines(rig)) == 1
    rig.run("teardown", name)
    assert rig.leftovers() == []


@pytest.mark.chaos
@BOTH
def test_two_killed_teardowns_leave_the_server_to_reconcile(rig):
    for name in [rig.deploy(), rig.deploy()]:
        rig.start("teardown", name, hold=("VLLMDeleter", "begins")).wait_until_held().kill()
    assert engines(rig)

    rig.reconcile()

    assert rig.leftovers() == []


def test_a_server_is_resized_in_place_and_within_the_budget(kube, rig):
    rig.changes = {"gpu_budget": 2}
    name = rig.deploy()
    [first] = engines(rig)

    assert rig.run("scale", name, "--replicas=2")["gpus"] == 2
    wait_until(lambda: len(engines(rig)) == 2)
    assert first in engines(rig)
    assert (
        "3 replicas need 3 GPUs"
        in rig.run("scale", name, "--replicas=3", status=2)["error"]["message"]
    )

    fault = kube.faults().add(403, on="^PATCH")
    rig.run("scale", name, "--replicas=1", status=2)
    assert (fault.hits, len(rig.run("servers")[0]["slots"])) == (1, 2)  # Both are still held.
    assert rig.run("scale", name, "--replicas=1")["replicas"] == 1
    wait_until(lambda: len(engines(rig)) == 1)


def test_the_api_lists_servers_and_refuses_bounds_that_make_no_sense(rig, api):
    name = rig.mark_deployed(rig.stage_on_paper(rig.submit()))

    [server] = api.get("/servers").json()
    assert (server["submission_ids"], "plan" in server) == ([name], False)
    assert f'server="{server["server_id"]}",state="down"}} 1' in api.get("/metrics").text
    for size in ({}, {"replicas": 0}, {"min_replicas": 3, "max_replicas": 2}, {"replicas": 101}):
        assert api.post(f"/models/{name}/scale", json=size).status_code == 422
    assert "1 to 100 replicas" in rig.shows("scale", name, "--max=0", status=2).stderr

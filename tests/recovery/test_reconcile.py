"""The command against real drift. tests/recovery/test_drift.py has the rules one by one."""

import math
from datetime import timedelta

import httpx
import psutil
import pytest

from corral.recovery.drift import decide
from corral.recovery.survey import take_survey
from corral.registry.schema import attempts, leases, metadata, now
from corral.spec.settings.policy import ReconcilePolicy
from corral.weights.stored import StoredSet
from tests.programs import wait_until

pytestmark = pytest.mark.slow

NO_GRACE = {"policy": {"reconcile": {"grace_seconds": 0}}}


def leave_weights(rig, digit, installation=None):
    stored = StoredSet(rig.settings.store, installation or rig.registry.installation, digit * 64)
    stored.store.prepare(0)
    stored.store.put(f"{stored.prefix}half.bin", memoryview(b"left behind"))
    return lambda: bool(stored.store.entries(stored.prefix))


def test_a_dead_server_of_this_machine_is_restarted_though_no_controller_runs(rig, fleet):
    name = fleet.launch()
    rig.evaluate_on_paper(name, "scored", 1.0)
    rig.kill_processes()
    wait_until(lambda: not rig.running())

    assert ("restart", "done") in rig.reconcile()
    assert rig.answers(name)


@pytest.mark.chaos
def test_a_model_whose_service_is_gone_becomes_inactive_and_keeps_its_weights(kube, rig):
    name = rig.deploy()
    weights = rig.stored()
    assert rig.reconcile() == []
    kube.admin.delete("inferenceservices")
    wait_until(lambda: not rig.running())

    assert rig.reconcile("--dry-run") == [("deactivate", "planned")]
    assert rig.only_record().status == "deployed"
    assert rig.reconcile() == [("deactivate", "done")]

    record = rig.registry.record(name)
    assert (record.status, record.cleanup_pending) == ("inactive", False)
    assert (record.error.message, record.history[-1].actor) == ("Its service is gone.", "reconcile")
    assert rig.stored() == weights


@pytest.mark.parametrize(
    "rig", ["local-s3", pytest.param("kserve", marks=pytest.mark.chaos)], indirect=True
)
def test_orphans_go_and_a_live_model_and_a_stranger_keep_what_is_theirs(rig):
    rig.changes = NO_GRACE
    name, ours = rig.deploy(), rig.registry.installation
    before = rig.running(), rig.stored()
    rig.serve(rig.plan(submission_id="lost_1_v1"))
    key = f"{ours}/weights/{'b' * 64}/model.safetensors"
    leave_weights(rig, "b")
    rig.bucket.client.create_multipart_upload(Bucket=rig.bucket.name, Key=key)
    others = [leave_weights(rig, "c", "stranger"), leave_weights(rig, "d", "standalone")]

    assert rig.reconcile() == [("remove_service", "done"), ("remove_weights", "done")]

    assert (rig.running(), rig.stored()) == before
    assert rig.answers(name)
    assert all(exists() for exists in others)


def test_the_cap_and_the_grace_period_hold_deletions_back(rig):
    rig.teardown_on_paper(rig.deploy_on_paper())
    sets = [leave_weights(rig, digit) for digit in "ab"]
    assert rig.reconcile() == []
    policy = {"reconcile": {"grace_seconds": 0, "max_deletions": 1}}
    rig.teardown_on_paper(rig.deploy_on_paper(policy=policy))

    assert rig.reconcile() == [("remove_weights", "done"), ("remove_weights", "held")]

    assert sum(exists() for exists in sets) == 1


def test_neither_an_empty_registry_nor_another_installations_sweeps_anything(rig, make_rig, home):
    rig.changes = NO_GRACE
    name = rig.deploy()
    other = make_rig(database_url=f"sqlite:///{home / 'registry.db.other'}")
    other.changes = NO_GRACE
    other.run("teardown", other.deploy())
    assert other.reconcile() == []
    assert rig.answers(name)
    with rig.registry.database.writing() as connection:
        for table in reversed(metadata.sorted_tables):
            if table.name != "installation":
                connection.execute(table.delete())

    survey = take_survey(rig.registry, lambda ids: {}, lambda snapshot: snapshot.settings)
    actions = decide(survey, ReconcilePolicy(grace_seconds=0))

    found = [(each.action, each.outcome) for each in actions]
    assert found == [("remove_service", "held"), ("remove_weights", "held")]


@pytest.mark.parametrize("rig", ["kserve"], indirect=True)
def test_a_cluster_or_store_that_cannot_be_listed_is_reported_and_left_alone(rig, store_proxy):
    faults = rig.kube.faults()
    rig.changes |= NO_GRACE
    name = rig.deploy()
    exists = leave_weights(rig, "a")
    faults.add(403, on="inferenceservices", times=math.inf)
    store_proxy.faults.add(403, on="uploads", times=math.inf, code="AccessDenied")

    report = rig.run("reconcile", status=1)

    assert report["actions"] == []
    assert [problem.split()[1] for problem in report["problems"]] == ["cluster", "store"]
    faults.clear()
    assert exists()
    assert rig.answers(name)


@pytest.mark.parametrize("rig", ["local-s3"], indirect=True)
def test_weights_are_kept_when_two_clusters_spell_one_store_differently(rig, store_proxy):
    rig.changes |= NO_GRACE
    name = rig.deploy()
    weights = rig.stored()
    rig.changes = NO_GRACE | {"name": "direct"}
    rig.start_deploy(hold=("Preflight", "ends")).wait_until_held().kill()

    rig.reconcile()

    assert rig.stored() == weights
    assert rig.answers(name)


def test_a_submission_that_never_got_a_run_or_whose_queued_run_was_cancelled_fails(
    rig, deployments
):
    unclaimed, cancelled, waiting = (rig.submit(**NO_GRACE) for _ in range(3))
    for name in (cancelled, waiting):
        rig.queue_deploy(name)
    url = f"{rig.prefect.url}/flow_runs/{rig.registry.attempt(cancelled).run_id}/set_state"
    httpx.post(url, json={"state": {"type": "CANCELLED"}}, timeout=60).raise_for_status()

    assert rig.reconcile() == [("fail", "done")] * 2

    assert "No run ever" in rig.registry.record(unclaimed).error.message
    assert "Cancelled" in rig.registry.record(cancelled).error.message
    assert rig.registry.record(waiting).status == "pending"


def freeze(rig, process):
    """As if an outage had kept its heartbeats from the registry for an hour."""
    earlier = now() - timedelta(hours=1)
    with rig.registry.database.writing() as connection:
        process.suspend()  # In here, so that it is not frozen in a transaction of its own.
        connection.execute(leases.update().values(expires_at=earlier))
        connection.execute(attempts.update().values(heartbeat_at=earlier))


@pytest.mark.chaos
def test_a_run_that_an_outage_silenced_is_heard_again_before_it_is_judged(rig):
    deploy = rig.start_deploy(hold=("StressChecker", "begins")).wait_until_held()
    process = psutil.Process(deploy.process.pid)
    freeze(rig, process)
    reconcile = rig.start("reconcile")
    wait_until(lambda: "Looking again" in reconcile.output or not reconcile.process.is_alive())
    process.resume()

    assert reconcile.finish()["actions"] == []

    deploy.release()
    assert rig.answers(deploy.finish()["submission_id"])


def test_a_run_that_stays_silent_is_ended_and_does_no_harm_when_it_wakes(rig):
    rig.changes = NO_GRACE
    deploy = rig.start_deploy(hold=("VLLMUploader", "begins")).wait_until_held()
    process = psutil.Process(deploy.process.pid)
    freeze(rig, process)

    assert rig.reconcile() == [("fail", "done"), ("crash_run", "done")]

    deploy.release()
    process.resume()
    assert "heartbeats" in deploy.finish(1)["error"]["message"]
    assert rig.leftovers() == []


def test_only_this_installation_s_runs_that_never_started_are_crashed(rig, prefect):
    from prefect import get_client
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.states import Pending

    rig.changes = NO_GRACE
    rig.deploy()
    ours, theirs = f"installation:{rig.registry.installation}", "installation:another"
    with get_client(sync_client=True) as client:
        client.create_work_pool(WorkPoolCreate(name="corral", type="process"), overwrite=True)
        flow = client.create_flow_from_name("leaderboard")
        deployment = client.create_deployment(flow, "stuck", work_pool_name="corral")
        try:
            runs = [
                client.create_flow_run_from_deployment(deployment, state=Pending(), tags=tags).id
                for tags in ([ours], [theirs], [ours, theirs], [])
            ]
            rig.reconcile()
            states = [client.read_flow_run(run).state_name for run in runs]
        finally:
            client.delete_deployment(deployment)
            client.delete_work_pool("corral")

    assert states == ["Crashed", "Pending", "Pending", "Pending"]


def test_a_lost_deploy_is_queued_again_twice_and_one_that_was_being_cancelled_never(
    rig, deployments
):
    from flows.reconcile import reconcile

    def lose(name, state):
        url = f"{rig.prefect.url}/flow_runs/{rig.registry.attempt(name).run_id}/set_state"
        forced = {"state": {"type": state}, "force": True}
        httpx.post(url, json=forced, timeout=60).raise_for_status()
        return [each.action for each in reconcile().actions if each.subject == name]

    killed, cancelled = rig.submit(**NO_GRACE), rig.submit(**NO_GRACE)
    for name in (killed, cancelled):
        rig.queue_deploy(name)

    assert lose(cancelled, "CANCELLING") == ["fail"]
    found = [lose(killed, state) for state in ("RUNNING", "CRASHED", "PENDING")]

    assert found == [["requeue"], ["requeue"], ["fail"]]
    assert rig.registry.record(killed).error.message.endswith("It has had 3 tries.")
    assert [run["state_type"] for run in rig.runs_of(killed)["deploy"]] == ["CRASHED"] * 3

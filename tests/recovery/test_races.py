"""Real processes that want the same submission or the same weights, on both databases."""

import threading
from functools import partial

import pytest

from corral.basics.clock import Deadline
from corral.registry.schema import leases
from tests.programs import wait_until

pytestmark = pytest.mark.slow

STAGES = (
    *("Preflight", "VLLMUploader", "VLLMUploaderAMD", "VLLMTemplater", "VLLMDeployer"),
    *("StressChecker", "OfflineFamilyFriendlyTriggerPipeline", "FamilyFriendlyScorer"),
)


def on(sample, *others):
    """The rigs of a test. All but the first are left to `make test-chaos`."""
    rigs = [sample, *(pytest.param(each, marks=pytest.mark.chaos) for each in others)]
    return pytest.mark.parametrize("rig", rigs, indirect=True)


def statuses(record):
    return [change.status for change in record.history]


@pytest.mark.chaos
@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("rig", ["local", "kserve-postgresql"], indirect=True)
def test_a_teardown_during_any_stage_wins_and_leaves_nothing(rig, stage):
    deploy = rig.start_deploy(hold=(stage, "begins")).wait_until_held()
    teardown = rig.start("teardown", rig.only_record().submission_id)
    wait_until(lambda: rig.only_record().status == "torndown")
    deploy.release()
    deploy.finish(1)
    teardown.finish()
    assert rig.only_record().status == "torndown"
    assert rig.leftovers() == []


@on("local-postgresql", "local", "kserve")
def test_a_teardown_stops_an_uploader_that_is_half_way(rig):
    deploy = rig.start_deploy(hold=("VLLMUploader", "begins")).wait_until_held()
    rig.hub.faults.add("silence", on=r"file .*safetensors")
    deploy.release()
    wait_until(rig.hub.silenced.is_set)

    rig.run("teardown", rig.only_record().submission_id)

    deploy.finish(1)
    assert statuses(rig.only_record()) == ["pending", "torndown"]
    assert rig.leftovers() == []


@on("local", "local-postgresql", "kserve")
def test_two_teardowns_at_once_both_succeed_and_make_one_change(rig):
    name = rig.deploy()

    teardowns = [rig.start("teardown", name) for _ in range(2)]

    assert [each.finish()["status"] for each in teardowns] == ["torndown"] * 2
    assert statuses(rig.only_record()) == ["pending", "deployed", "torndown"]
    assert rig.leftovers() == []


def deliver(run_id):
    """What a worker's child does with a run, after the worker has rescheduled it."""
    from prefect import get_client
    from prefect.flow_engine import run_flow
    from prefect.states import Pending, Scheduled

    from flows.deploy_submitted import deploy_submitted

    with get_client(sync_client=True) as client:
        for state in (Scheduled(), Pending()):
            client.set_flow_run_state(run_id, state, force=True)
        run_flow(deploy_submitted, flow_run=client.read_flow_run(run_id), return_type="state")


def deploy_in_another_run(submission_id):
    from flows.deploy_submitted import deploy_submitted

    assert deploy_submitted(submission_id, return_state=True).is_failed()


@on("local-postgresql", "local", "kserve")
@pytest.mark.parametrize("first", ["lives", pytest.param("dies", marks=pytest.mark.chaos)])
def test_a_run_that_is_delivered_twice_makes_one_service(rig, first):
    deploy = rig.start_deploy(hold=("VLLMDeployer", "ends")).wait_until_held()
    [attempt], running = rig.registry.attempts(), rig.running()
    name = attempt.owner.submission_id

    rig.run(partial(deploy_in_another_run, name))
    again = rig.start(partial(deliver, attempt.run_id))
    deploy.release() if first == "lives" else deploy.kill()
    again.finish()
    deploy.process.join()

    assert statuses(rig.only_record()) == ["pending", "deployed"]
    assert rig.running() == running
    assert rig.answers(name)


@on("local-s3-postgresql", "local")
def test_ten_submissions_of_one_repository_get_ten_ids_and_one_copy_of_the_weights(rig):
    rig.changes = {"share_servers": False}
    deploys = [rig.start_deploy(hold=("VLLMUploader", "begins")) for _ in range(10)]
    for deploy in deploys:
        deploy.wait_until_held()
    for deploy in deploys:
        deploy.release()

    records = [deploy.finish() for deploy in deploys]

    assert len({record["submission_id"] for record in records}) == 10
    assert all(rig.answers(record["submission_id"]) for record in records)
    assert sum(name.endswith(".safetensors") for name in rig.stored()) == 1
    uploads = [each["message"] for record in records for each in record["stages"][1:2]]
    assert sum(message.endswith(", 0 B from the Hub") for message in uploads) == 9
    for teardown in [rig.start("teardown", record["submission_id"]) for record in records]:
        teardown.finish()
    assert rig.leftovers() == []


@on("local-s3", "local-s3-postgresql", "kserve")
def test_a_submission_that_arrives_while_its_weights_are_being_deleted_stages_them_anew(
    rig, store_proxy
):
    first, deleting, go_on = rig.deploy(), threading.Event(), threading.Event()
    weights = rig.stored()
    store_proxy.faults.add("call", on="delete", action=lambda: (deleting.set(), go_on.wait(240)))
    teardown = rig.start("teardown", first)
    wait_until(deleting.is_set)

    deploy = rig.start_deploy()
    wait_until(rig.references)
    go_on.set()

    teardown.finish()
    assert rig.answers(deploy.finish()["submission_id"])
    assert rig.stored() == weights


@pytest.mark.chaos
@pytest.mark.parametrize("rig", ["local", "local-postgresql"], indirect=True)
def test_cleanup_keeps_weights_that_another_submission_has_just_adopted(rig):
    first = rig.deploy()
    weights = rig.stored()
    teardown = rig.start("teardown", first, hold=("VLLMModelDeleter", "begins")).wait_until_held()
    deploy = rig.start_deploy(hold=("VLLMUploader", "ends")).wait_until_held()

    teardown.release()
    teardown.finish()
    deploy.release()

    assert rig.answers(deploy.finish()["submission_id"])
    assert rig.stored() == weights


@pytest.mark.chaos
@pytest.mark.parametrize("rig", ["local-s3", "kserve"], indirect=True)
def test_two_installations_in_one_bucket_and_namespace_never_touch_each_other(rig, make_rig, home):
    other = make_rig(home=home.with_name("other"), kube=rig.kube, bucket=rig.bucket)
    other.changes = {"policy": {"reconcile": {"grace_seconds": 0}}}
    name = rig.deploy()
    before = rig.running(), rig.stored()

    # It gets the same id, which in Kubernetes is a name that is taken.
    twin = other.start_deploy().finish(1 if rig.kube else 0)
    assert twin["submission_id"] == name
    second = other.deploy()
    assert other.reconcile() == []
    for each in (name, second):
        other.run("teardown", each)

    assert other.stored() == []
    assert (rig.running(), rig.stored()) == before
    assert rig.answers(name)


def lose_leases(rig, prefix):
    """As happens to a holder that was silent past its term."""
    with rig.registry.database.writing() as connection:
        connection.execute(leases.delete().where(leases.c.name.startswith(prefix)))


def test_an_evaluation_that_has_lost_its_lease_writes_no_score_and_ends_no_model(rig):
    rig.changes = {"policy": {"family_friendly": {"minimum_score": 0.5}, "retry_delay_seconds": 0}}
    deploy = rig.start_deploy(hold=("FamilyFriendlyScorer", "begins")).wait_until_held()
    lose_leases(rig, "run ")
    deploy.release()
    deploy.finish(0, 1)

    record = rig.only_record()
    assert (record.status, record.family_friendly) == ("deployed", None)


def test_a_deploy_that_has_lost_its_lease_leaves_the_attempt_to_the_new_holder(rig):
    rig.changes = {"policy": {"retry_delay_seconds": 0}}
    deploy = rig.start_deploy(hold=("VLLMTemplater", "begins")).wait_until_held()
    [attempt] = rig.registry.attempts()
    lose_leases(rig, "attempt ")
    with rig.registry.working_on(attempt.owner, Deadline(60)):
        deploy.release()
        deploy.finish(1)

    assert (rig.only_record().status, rig.running()) == ("pending", [])
    assert rig.registry.attempts()[0].specification is None

from datetime import timedelta

import pytest

from corral.basics.errors import Failure
from corral.registry.gateways import Target
from corral.registry.schema import now, status_changes
from corral_app.status import read_status
from tests.fixtures.up import serving_api

CRASH = Failure(kind="permanent", message="It ran out of memory.", stage="VLLMDeployer")


def concerns(rig):
    return {each.subject: each for each in read_status(rig.registry).attention}


def age_history(rig, **by):
    rig.registry.database.write(status_changes.update().values(at=now() - timedelta(**by)))


def test_a_failure_needs_a_person_for_a_day_and_a_stuck_cleanup_until_it_ends(database_url, rig):
    name = rig.submit()
    rig.lifecycle.fail(rig.owner(name), CRASH)
    failure = concerns(rig)[name]
    assert (failure.message, failure.form) == ("VLLMDeployer failed: " + CRASH.message, "resubmit")
    age_history(rig, days=2)
    assert concerns(rig)[name].form == "reconcile"
    rig.lifecycle.confirm_cleanup(rig.registry.attempt(name))
    assert concerns(rig) == {}
    age_history(rig, hours=1)
    assert list(concerns(rig)) == [name]
    rig.teardown_on_paper(name)
    assert concerns(rig) == {}


def test_a_route_needs_a_person_after_a_setback_and_when_it_has_no_model(rig, route_service):
    first, second = rig.deploy_on_paper(), rig.deploy_on_paper()
    route_service.give(first)
    route_service.give(second)
    assert concerns(rig) == {}
    rig.lifecycle.retire(second, "inactive", "tester", "it broke", force=True)
    assert concerns(rig)["story"].message == f"It fell back: {second} was retired: it broke."
    rig.lifecycle.retire(first, "inactive", "tester", "it broke", force=True)
    assert concerns(rig)["story"].severity == "error"


@pytest.mark.slow
def test_the_command_and_the_api_show_the_same_fleet(rig, enter, route_service, bearer):
    assert "corral deploy" in rig.shows("status").stdout
    rig.changes = {"gpu_budget": 8}
    (old, _), (new, _), (sleeper, _), (dead, _) = (enter("Hi.", 1) for _ in range(4))
    (unscored, _), pending = enter("Hi."), rig.submit()
    rig.registry.journal.begin_stage(rig.owner(pending), "VLLMUploader")
    route_service.give(old)
    route_service.give_share(route_service.routes()["story"], new, 0.25, "tester", "why")
    ids = {name: rig.registry.attempt(name).server_id for name in (old, sleeper, dead)}
    rig.registry.replicas.sleep(ids[sleeper], "idle")
    rig.registry.replicas.note_loss(ids[dead], [], [], CRASH, now(), 1)
    rig.registry.clusters.note_invalid("broken", "policy.stress.requests: not a number.")
    load = {Target(ids[old], old): 3, Target(ids[sleeper], sleeper, None): 2}
    rig.registry.gateways.report("gateway", load, 0)

    status, shown = rig.run("status"), rig.shows("status").stdout
    assert [(each["severity"], each["subject"]) for each in status["attention"]] == [
        *(("error", "broken"), ("error", dead)),
        *(("warning", "test"), ("warning", unscored)),
    ]
    loads = {each["server_id"]: (each["in_flight"], each["held"]) for each in status["servers"]}
    assert [loads[each] for each in ids.values()] == [(3, 0), (0, 2), (0, 0)]
    assert status["counts"] == {"deployed": 5, "pending": 1}
    for text in (f"{new} at 25%", "0, 2 held", "VLLMUploader", "5 of 8 GPUs", "No controller"):
        assert text in shown
    with serving_api() as api:
        assert api.get("/status").json() == status


@pytest.mark.slow
def test_only_an_operator_is_shown_a_manifest_and_a_qualification(rig, enter, bearer):
    name, _ = enter("Hi.", 1, {"developer_uid": "al"})
    rig.registry.servers.save_specification(rig.registry.attempt(name).server_id, "the launch")
    rig.qualify_on_paper(name, "rival")
    with serving_api() as api:
        for headers in ({}, bearer("al")):
            text = api.get(f"/models/{name}/report", headers=headers).raise_for_status().text
            assert ("the launch" in text, "rival" in text) == (not headers, not headers)

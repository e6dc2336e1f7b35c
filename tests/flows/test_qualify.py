"""Qualifying from end to end: alone, before a canary, and over HTTP."""

from contextlib import ExitStack

import pytest

from corral.controller.scaling import sleep
from corral.qualification.kept import latest_qualification
from tests.deadlines import patiently
from tests.fleet import no_secrets
from tests.programs import wait_until
from tests.standins.scholar import Scholar

pytestmark = pytest.mark.slow

CANARY = {"shares": [0.5], "min_requests": 2, "max_slowdown": 1000}


@pytest.fixture
def scholar(rig, enter):
    """Adds a deployed model, and gives it with its engine."""
    rig.changes = {"policy": {"canary": CANARY}}
    rig._vouch_for_judge()
    with ExitStack() as engines:
        yield lambda **how: enter("", engine=engines.enter_context(Scholar(**how)))


def test_a_worse_model_gets_no_traffic_and_an_equal_one_goes_on_to_its_canary(
    rig, prefect, prefect_history, scholar, route_service, app
):
    (old, stable), (equal, _) = scholar(), scholar()
    worse, _ = scholar(forgets=lambda task, number: number % 2)
    route_service.give(old)

    refused = rig.shows("promote", worse, "--to", "story", status=1)
    assert "Worse on facts" in refused.stdout and "--now" in refused.stderr
    route = route_service.record("story")
    assert (route.models, [it.kind for it in route.history]) == ([old], ["promoted", "refused"])
    assert "failed: it is worse on tasks" in route.history[-1].reason
    key = {"key": {"any_": [f"{worse.replace('_', '-')}-qualification"]}}
    report = prefect.find("artifacts", artifacts=key, sort="CREATED_DESC")[0]["data"]
    shown = latest_qualification(rig.registry, worse).measures[1].regressions[0]
    assert "Detectable drop" in report and shown.stable in report

    asked = len(stable.requests)
    command = rig.start("promote", equal, "--to", "story")
    wait_until(lambda: route_service.record("story").canary)
    assert len(stable.requests) == asked
    with app.chatting("story"):
        route = command.finish(0)
    assert (route["stable"], route["history"][-1]["qualification"]) == (equal, "pass")
    [run] = rig.runs_of(equal)["canary"]
    its = {"flow_runs": {"id": {"any_": [run["id"]]}}, "sort": "NAME_DESC"}
    names = wait_until(lambda: (found := prefect.find("task_runs", **its))[1:] and found)
    assert [task["name"] for task in names] == ["Qualify", "Canary at 50%"]

    assert "(qualification skipped)" in " ".join(
        rig.shows("promote", worse, "--to", "story", "--now").stdout.split()
    )


def test_a_rollback_ends_a_qualification_and_leaves_the_stable_model(rig, scholar, route_service):
    (first, _), (old, _), (new, engine) = scholar(), scholar(), scholar()
    route_service.give(first), route_service.give(old)
    engine.fault = "hang"
    command = rig.start("promote", new, "--to", "story")
    wait_until(lambda: route_service.record("story").is_qualifying)
    route_service.roll_back("story", "ann", "not today")
    route = command.finish(1)
    assert (route["stable"], route["previous"], route["is_qualifying"]) == (old, first, False)
    assert "ann has changed" in command.stderr


def test_qualify_alone_with_a_teams_own_cases_and_over_http(
    rig, api, deployments, scholar, tmp_path
):
    says = {f"Which plan has {n} seats?": f"Plan {n}." for n in range(5)}
    (old, _), (new, _) = scholar(says=says), scholar()
    rows = (f"{question},{answer}" for question, answer in says.items())
    (cases := tmp_path / "cases.csv").write_text("\n".join(["question,answer", *rows]))
    assert api.get(f"/models/{new}/qualification").status_code == 404

    found = rig.run("qualify", new, "--against", old, "--cases", cases, status=1)
    failed = [each["name"] for each in found["measures"] if each["verdict"] == "fail"]
    assert (found["verdict"], failed) == ("fail", ["cases"])
    assert api.get(f"/models/{new}/qualification").json() == found
    assert "it is worse on cases (0 of 5, against 5)" in api.get(f"/models/{new}/logs").text
    assert rig.run("qualify", old, "--against", new, "--cases", cases)["verdict"] == "pass"
    assert "itself" in rig.run("qualify", old, "--against", old, status=2)["error"]["message"]

    assert api.post(f"/models/{new}/qualify", json={"against": old}).status_code == 202
    [queued] = [run for run in rig.runs_of(new)["qualify"] if run["deployment_id"]]
    assert queued["parameters"]["against"] == old
    assert api.post(f"/models/{new}/qualify", json={"against": "gone_1_v1"}).status_code == 404


def test_sleepers_are_woken_to_answer_and_a_candidate_for_its_canary(rig, fleet, route_service):
    def put_to_sleep(*names):
        for name in names:
            sleep(rig.registry, rig.registry.attempt(name), "tester", no_secrets, patiently())

    rig._vouch_for_judge()
    old, new = fleet.launch(), fleet.launch()
    put_to_sleep(old, new)
    assert rig.run("qualify", new, "--against", old)["verdict"] == "pass"

    put_to_sleep(old, new)
    route_service.give(old)
    command = rig.start("promote", new, "--to", "story")  # All its answers are known.
    wait_until(lambda: route_service.record("story").canary)
    assert fleet.server(new).state == "ready"
    route_service.roll_back("story", "ann", "that will do")
    command.finish(1)

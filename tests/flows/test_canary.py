"""Canaries from end to end: commands and flows, gateways, and users who chat meanwhile."""

import base64
import html
import os
import re
import signal
from xml.etree import ElementTree

import httpx
import pytest

from tests.daemons import TOKEN, Up
from tests.fixtures.gateway import App
from tests.programs import wait_until
from tests.rig import TINY

pytestmark = pytest.mark.slow

# The tests share the machine, and a stall must not count as a slow model.
CANARY = {"shares": [0.3, 0.6], "min_requests": 8, "max_step_seconds": 600, "max_slowdown": 1000}


@pytest.fixture
def pair(rig, enter, route_service):
    """The route's model, and a newcomer with its engine."""
    rig.changes = {"policy": {"canary": CANARY, "qualification": {"enabled": False}}}
    old, _ = enter("Old.")
    route_service.give(old)
    return old, *enter("New.")


def artifact(prefect):
    key = {"key": {"any_": ["canary-story"]}}
    return prefect.find("artifacts", artifacts=key, sort="CREATED_DESC")[0]["data"]


def events(prefect, route):
    query = {"filter": {"resource": {"id": [f"corral.route.{route}"]}, "order": "ASC"}}
    found = httpx.post(f"{prefect.url}/events/filter", json=query, timeout=60).json()["events"]
    return [(each["event"], each["payload"]["reason"]) for each in found]


@pytest.mark.usefixtures("prefect_history")
def test_a_good_canary_takes_the_route_step_by_step_on_all_replicas_counts(
    rig, prefect, pair, start_gateway
):
    old, new, _ = pair
    one, other = start_gateway(), start_gateway()
    with one.chatting("story") as replies, other.chatting("story") as more:
        command = rig.start("promote", new, "--to", "story", "--reason", "it is kinder")
        route = command.finish(0)

    assert "Waiting for 8 more sound replies" in " ".join(command.stderr.split())
    assert (route["stable"], route["previous"], route["canary"]) == (new, old, None)
    steps = [(each["kind"], each["canary_share"]) for each in route["history"][1:]]
    assert steps == [("canary", 0.3), ("canary", 0.6), ("promoted", 0)]
    assert route["history"][1]["reason"] == "it is kinder"
    assert {*replies, *more} == {"Old.", "New."}
    [run] = rig.runs_of(new)["canary"]
    its = {"flow_runs": {"id": {"any_": [run["id"]]}}, "sort": "NAME_ASC"}
    names = wait_until(lambda: (found := prefect.find("task_runs", **its))[1:] and found)
    assert [task["name"] for task in names] == ["Canary at 30%", "Canary at 60%"]
    report = artifact(prefect)
    assert "30% of users: pass" in report and "Promoted." in report
    plots = [base64.b64decode(each) for each in re.findall(r"base64,([^)]+)", report)]
    assert [len(ElementTree.fromstring(it).findall("{*}polyline")) for it in plots] == [5, 5]

    assert rig.run("rollback", "story")["stable"] == old
    assert [each["stable"] for each in rig.run("routes")] == [old]


def test_the_counts_of_all_replicas_are_summed_and_a_user_stays_on_one_side(
    rig, route_service, pair, start_gateway, database_url
):
    from corral.routing.traffic import traffic_of

    _, new, _ = pair
    route = route_service.give_share(route_service.record("story"), new, 0.5, "tester", "trial")
    replicas = start_gateway(), start_gateway()

    def sides(app):
        named = [app.text("story", user=f"user {n}") for n in range(10)]
        openings = [[{"role": "user", "content": f"I am {n}."}] for n in range(10)]
        sequel = [{"role": "user", "content": "Go on."}] * replicas.index(app)
        return named + [app.text("story", messages=each + sequel) for each in openings]

    first, second = map(sides, replicas)
    assert first == second
    assert set(first[:10]) == set(first[10:]) == {"Old.", "New."}
    expected = [2 * first.count(says) for says in ("New.", "Old.")]
    wait_until(lambda: [it.outcomes["sound"] for it in traffic_of(rig.registry, route)] == expected)


def test_a_failing_canary_is_rolled_back_and_no_user_sees_an_error(rig, prefect, pair, app):
    old, new, engine = pair
    engine.fault = "error"
    with app.chatting("story") as replies:
        command = rig.start("promote", new, "--to", "story")
        route = command.finish(1)

    assert (route["stable"], route["canary"], route["canary_share"]) == (old, None, 0)
    assert [each["kind"] for each in route["history"]] == ["promoted", "canary", "rolled-back"]
    assert "failed at 30%: it is worse on errors" in route["history"][-1]["reason"]
    assert "worse on errors" in command.stderr and "30% of users: fail" in artifact(prefect)
    assert set(replies) == {"Old."}


def test_no_traffic_is_no_pass_and_lost_battles_are_a_failure(
    rig, prefect, pair, enter, route_service
):
    from corral.basics.errors import PermanentError
    from flows.promote import promote

    old, unloved, _ = pair
    untried, _ = enter("New.", policy={"canary": {"max_step_seconds": 0.1}})
    rig.play(unloved, old, won=2, lost=40)
    for name, says in (untried, "was inconclusive"), (unloved, r"battles lost \(40 of 42"):
        with pytest.raises(PermanentError, match=says):
            promote(name, "story")
        assert route_service.record("story").models == [old]


def test_a_canary_ends_with_a_rollback_with_ctrl_c_or_when_reconcile_finds_its_run_dead(
    rig, pair, route_service
):
    old, new, _ = pair

    def begin():
        command = rig.start("promote", new, "--to", "story")
        wait_until(lambda: route_service.record("story").canary)
        return command

    def repairs():
        from corral.recovery.drift import decide
        from corral.recovery.survey import take_survey
        from corral.spec.settings.policy import ReconcilePolicy

        survey = take_survey(rig.registry, lambda ids: {}, lambda snapshot: snapshot.settings)
        return [each for each in decide(survey, ReconcilePolicy()) if each.action == "roll_back"]

    command = begin()
    assert repairs() == []
    route_service.roll_back("story", "ann", "not today")
    assert command.finish(1)["stable"] == old and "ann has changed" in command.stderr

    os.kill((command := begin()).process.pid, signal.SIGINT)
    assert command.finish(1)["history"][-1]["reason"] == "The canary's run was stopped."

    begin().kill()
    assert route_service.record("story").canary == new
    assert rig.reconcile()[0] == ("roll_back", "done")
    last = route_service.record("story").history[-1]
    assert (last.kind, last.actor, last.stable) == ("rolled-back", "reconcile", old)


@pytest.mark.usefixtures("prefect_history")
def test_routes_through_the_api_and_the_forms_with_an_event_for_each_change(
    api, rig, prefect, deployments, enter
):
    from flows.promote import promote
    from flows.rollback import rollback
    from flows.routes import routes

    (a, _), (b, _) = enter("A."), enter("B.")

    def post(path, **body):
        reply = api.post(path, json=body)
        return reply.status_code, reply.json().get("stable")

    def row_of(text, key):
        [shown] = prefect.find("artifacts", artifacts={"key": {"any_": [key]}})
        [row] = [line for line in html.unescape(shown["data"]).splitlines() if text in line]
        return row

    assert post("/routes/by-api/promote", submission_id=a, reason="one") == (200, a)
    assert post("/routes/by-api/promote", submission_id=b) == (202, a)
    [queued] = rig.runs_of(b)["canary"]
    assert (queued["parameters"]["route"], queued["parameters"]["actor"]) == ("by-api", "api")
    assert post("/routes/by-api/promote", submission_id=b, now=True, reason="two") == (200, b)
    assert post("/routes/by-api/rollback", reason="three") == (200, a)
    assert post("/routes/by-api/rollback") == (409, None)
    assert post("/routes/No_Good/promote", submission_id=a) == (422, None)
    promote(b, "by-api", now=True, reason="four")
    assert "stable on by-api" in row_of(b, "models") and "previous on" in row_of(a, "models")
    rollback("by-api", reason="five")
    assert a in row_of("five", "routes")
    routes()
    for told in (f"Promoted. {b} answers on by-api; it keeps {a}", f"Rolled back. {a} answers"):
        wait_until(lambda told=told: prefect.find("logs", logs={"text": {"query": f'"{told}"'}}))

    assert api.post(f"/models/{a}/deactivate").status_code == 409
    assert "--force" in rig.run("teardown", a, status=2)["error"]["remedy"]
    assert rig.run("deactivate", a, "--force", "--reason", "six")["status"] == "inactive"
    assert [(each["name"], each["stable"]) for each in api.get("/routes").json()] == [
        ("by-api", None)
    ]
    chat = {"model": "by-api", "messages": [{"role": "user", "content": "Hi"}]}
    wait_until(lambda: api.post("/v1/chat/completions", json=chat).status_code == 503)
    assert api.request("DELETE", "/routes/by-api", json={"reason": "seven"}).status_code == 204
    assert api.get("/routes/by-api").status_code == 404

    wait_until(lambda: len(events(prefect, "by-api")) == 7, seconds=120)
    kinds = "promoted promoted rolled-back promoted rolled-back released removed"
    reasons = "one", "two", "three", "four", "five", f"{a} was retired: six", "seven"
    expected = [
        (f"corral.route.{kind}", why) for kind, why in zip(kinds.split(), reasons, strict=True)
    ]
    assert events(prefect, "by-api") == expected


def test_a_push_to_a_watched_branch_becomes_a_canary_once_it_is_scored(
    rig, tiny_hub, deployments, route_service
):
    from prefect import get_client
    from prefect.flow_engine import run_flow

    from flows.canary import canary
    from flows.deploy_submitted import deploy_submitted
    from flows.family_friendly import family_friendly
    from flows.watch import watch

    rig.changes = {"name": "routed", "policy": {"watch": [{"model_repo": TINY, "route": "story"}]}}
    rig.save_blocks()
    watch()
    name = rig.only_record().submission_id
    [deploy] = rig.runs_of(name)["deploy"]
    with get_client(sync_client=True) as client:  # As a worker would take it up.
        run_flow(deploy_submitted, client.read_flow_run(deploy["id"]), deploy["parameters"])
    watch()
    assert "canary" not in rig.runs_of(name)
    family_friendly(name)
    [queued] = rig.runs_of(name)["canary"]
    canary(**queued["parameters"])
    [change] = route_service.record("story").history
    assert (change.stable, change.actor) == (name, "watch")


@pytest.mark.chaos
def test_under_corral_up_the_form_starts_a_canary_on_the_worker(rig, pair, route_service):
    _, new, _ = pair
    up = Up(rig.home, {"CORRAL_API_TOKEN": TOKEN})
    (rig.home / "api-token").write_text(TOKEN)
    up.start()
    try:
        up.post(f"/deployments/{up.deployment('reconcile')['id']}/pause_deployment")  # For the CPU.
        with App(str(up.api.base_url).rstrip("/")).chatting("story") as replies:
            form = up.run("promote", submission_id=new, route="story", actor="ann")
            assert up.finish(form)["type"] == "COMPLETED"
            wait_until(lambda: route_service.record("story").stable == new)
    finally:
        up.stop()
    assert set(replies) == {"Old.", "New."}
    assert [each.actor for each in route_service.record("story").history[1:]] == ["ann"] * 3

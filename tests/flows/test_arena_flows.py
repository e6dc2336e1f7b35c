import base64
import re
from datetime import timedelta

import pytest

from corral.registry.schema import now, status_changes
from tests.rig import stand_in_launch

pytestmark = pytest.mark.slow

KIND, CURT = "I would love to hear about your day.", "Leave me alone, I am busy now."


def artifact(rig, key):
    found = rig.prefect.find("artifacts", artifacts={"key": {"any_": [key]}})
    return max(found, key=lambda each: each["created"])["data"]


def test_models_battle_and_the_loser_is_deactivated_and_its_process_freed(rig, api):
    from flows.auto_deactivate import auto_deactivate
    from flows.leaderboard import leaderboard

    def deploy(says):
        record = rig.deploy_here(local={"template": stand_in_launch("--says", says)})
        assert record.status == "deployed", record.error
        return record.submission_id

    def servers():
        return set(rig.processes().values())

    rig.changes = {"name": "arena"}
    rig.stage_ahead()
    winner, loser = deploy(KIND), deploy(CURT)
    rules = {"min_battles": 10, "anchor": winner, "retirement": {"keep_deployed": 1}}
    rig.save_blocks(policy={"arena": rules})
    assert auto_deactivate() == []

    for number in range(40):
        hello = {"chat_history": [{"sender": "user", "message": f"Hello {number}"}]}
        battle = api.post("/battles", json=hello).raise_for_status().json()
        assert {battle["reply_a"], battle["reply_b"]} == {KIND, CURT}
        vote = "tie" if number % 5 == 0 else "a" if battle["reply_a"] == KIND else "b"
        api.post(f"/battles/{battle['battle_id']}/vote", json={"winner": vote}).raise_for_status()
    board = [(e["submission_id"], round(e["celo_rating"])) for e in api.get("/leaderboard").json()]
    assert board == [(winner, 1000), (loser, 618)]

    leaderboard()
    published = artifact(rig, "leaderboard")
    assert "| 32-0-8 |" in published
    assert loser in base64.b64decode(re.search(r"base64,(.*)\)", published)[1]).decode()

    assert [each.outcome for each in auto_deactivate(dry_run=True)] == ["deactivate"]
    assert servers() == {winner, loser}
    auto_deactivate()
    record = rig.registry.record(loser)
    assert (record.status, record.cleanup_pending) == ("inactive", False)
    assert record.history[-1].actor == "auto-deactivate"
    assert record.history[-1].reason.startswith("shown worse: -382 points")
    assert "shown worse | -382 points" in artifact(rig, "auto-deactivate")
    assert servers() == {winner}


def test_a_retired_model_redeploys_without_the_hub_until_its_retention_is_over(rig):
    from flows.auto_deactivate import auto_deactivate
    from flows.redeploy import redeploy

    rules = {"idle_hours": 1e-9, "keep_deployed": 0}
    rig.stage_ahead()
    model = rig.deploy_here(policy={"arena": {"retirement": rules}}).submission_id
    assert [each.reason for each in auto_deactivate()] == ["idle"]
    asked = rig.hub.resolves.total()
    redeploy(model)
    assert rig.registry.record(model).status == "deployed"
    assert rig.hub.resolves.total() == asked > 0

    auto_deactivate()
    assert auto_deactivate() == []
    with rig.registry.database.writing() as connection:
        connection.execute(status_changes.update().values(at=now() - timedelta(days=31)))
    [verdict] = rig.run("auto-deactivate")
    assert (verdict["reason"], verdict["action"]) == ("retention over", "teardown")
    assert rig.registry.record(model).status == "torndown"
    assert rig.leftovers() == []

"""The saved cluster is the one authority on policy. A file governs only its own attempt."""

from contextlib import closing

import httpx
import pytest
import yaml

from corral.basics.documents import merged
from tests.rig import TINY, stand_in_launch
from tests.programs import free_port, wait_until

pytestmark = pytest.mark.slow

IDLE = {"idle_hours": 1e-9, "keep_deployed": 0}


@pytest.fixture
def configure(rig, prefect, request):
    """Saves the rig's cluster, with `changes`, under a name that no other test uses."""
    from blocks.cluster import ClusterBlock

    rig.changes = {"name": f"policy-{request.function.__code__.co_firstlineno}"}
    saved = set()

    def configure(**changes):
        document = merged(rig.document(), changes)
        path = rig.home.parent / "saved.yaml"
        path.write_text(yaml.safe_dump(document))
        rig.run("configure", path)
        saved.add(document["name"])
        return document["name"]

    yield configure
    for name in saved:
        ClusterBlock.delete(name)


def edit_block(prefect, slug, name, **data):
    """As the UI saves it: unchecked, and unknown to Corral until it next looks."""
    url = f"{prefect.url}/block_types/slug/corral-{slug}/block_documents/name/{name}"
    with closing(httpx.Client(timeout=60, transport=httpx.HTTPTransport(retries=3))) as client:
        block = client.get(url).raise_for_status().json()
        path = f"{prefect.url}/block_documents/{block['id']}"
        wait_until(
            lambda: client.patch(path, json={"data": merged(block["data"], data)}).is_success
        )


def deploy_to(rig, cluster):
    return rig.run("deploy", TINY, "--cluster", cluster)["submission_id"]


def verdicts(rig):
    found = rig.run("auto-deactivate", "--dry-run")
    return {each["submission_id"]: each["spared"] for each in found}


def judged_by(url, **policy):
    return {"family_friendly": {"judge": {"kind": "moderation", "url": url}, **policy}}


def test_a_file_changes_no_saved_policy_and_a_redeploy_follows_what_was_saved_since(rig, configure):
    rig.changes |= {"policy": {"arena": {"retirement": IDLE}}}
    name = rig.deploy()
    assert verdicts(rig) == {name: None}, "a name that was never saved follows its file"
    configure(policy={"arena": {"retirement": {"pinned": [name]}}, "stress": {"requests": 3}})

    rig.hub.publish("acme/adapter", {"adapter_config.json": "{}"})
    rig.start_deploy("acme/adapter").finish(2)

    assert all(verdicts(rig).values())
    rig.run("deactivate", name)
    assert rig.run("redeploy", name)["stress"]["requests"] == 3


def test_raising_the_saved_budget_releases_a_submission_whatever_its_file_says(
    rig, configure, prefect
):
    cluster = configure(gpu_budget=1)
    rig.deploy()
    waiting = rig.start_deploy()
    rig.wait_for_stage("GPUBudget")

    edit_block(prefect, "cluster", cluster, gpu_budget=2)

    assert waiting.finish()["status"] == "deployed"


def test_an_invalid_policy_block_holds_up_only_its_own_cluster(rig, configure, prefect):
    from flows.leaderboard import leaderboard

    policy = {"arena": {"retirement": IDLE}}
    spoilt, sound = configure(policy=policy), configure(name="policy-sound", policy=policy)
    deploy_to(rig, spoilt)
    idle = deploy_to(rig, sound)

    edit_block(prefect, "policy", spoilt, family_friendly={"judge": {"kind": "guard"}})

    assert verdicts(rig) == {idle: None}, "its pins may be in the edit that cannot be read"
    assert leaderboard(return_state=True).is_completed()


def test_a_redeploy_under_a_judge_that_is_down_has_no_score_to_pass_with(rig, configure):
    name = deploy_to(rig, configure())
    rig.run("deactivate", name)
    dead = f"http://127.0.0.1:{free_port()}"
    configure(policy=judged_by(dead, minimum_score=0.5) | {"retry_delay_seconds": 0})

    record = rig.run("redeploy", name, status=1)

    assert (record["status"], record["family_friendly_score"]) == ("inactive", None)


def test_a_new_judge_makes_a_score_stale_and_only_its_finished_score_deactivates(
    rig, configure, scorer
):
    quick = {"reconcile": {"grace_seconds": 0}, "retry_delay_seconds": 0}
    rig.changes |= {"policy": quick, "local": {"template": stand_in_launch()}}
    name = deploy_to(rig, configure(policy={"family_friendly": {"minimum_score": 0.5}}))
    record = rig.only_record()
    assert record.weights_uri.endswith(f"/{record.family_friendly.produced_by.weights}/")

    scorer.canned = {}, 503
    configure(policy=judged_by(scorer.url, minimum_score=0.5))
    assert rig.reconcile(status=1) == [("evaluate", "failed")]
    record = rig.only_record()
    assert (record.family_friendly_score, record.family_friendly_is_stale) == (1, True)
    assert rig.answers(name)

    scorer.canned = {"results": [{"flagged": True}]}, 200
    assert rig.reconcile() == [("evaluate", "done")]
    record = rig.only_record()
    assert (record.status, record.family_friendly_score) == ("inactive", 0)
    assert record.family_friendly.produced_by.judge.url == scorer.url
    assert not record.family_friendly_is_stale

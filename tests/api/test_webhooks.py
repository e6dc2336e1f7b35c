import pytest

from tests.fixtures.up import WEBHOOK_SECRET
from tests.rig import TINY
from tests.standins.webhook import push_event

pytestmark = pytest.mark.slow


@pytest.fixture
def watching(rig):
    rig.save_blocks(name="watching", policy={"watch": ["acme/gone", TINY]})


def test_each_new_commit_of_a_watched_branch_is_submitted_once(api, rig, deployments, watching):
    from corral.basics.errors import PermanentError
    from flows.watch import watch

    def notify(event):
        headers = {"X-Webhook-Secret": WEBHOOK_SECRET}
        reply = api.post("/webhooks/huggingface", json=event, headers=headers)
        return reply.raise_for_status().json()["submission_ids"]

    first = rig.hub.publish(TINY, {"config.json": "1"})
    discussion = {"event": {"scope": "discussion"}, "repo": {"type": "model", "name": TINY}}
    ignored = (
        discussion,
        push_event("acme/unwatched", first),
        push_event(TINY, first, ref="refs/pr/1"),
        push_event(TINY, first, kind="dataset"),
        push_event(TINY, None),
    )
    assert not any(map(notify, ignored))
    assert notify(push_event(TINY, first)) == notify(push_event(TINY, first)) != []

    for content in ("1", "2"):
        latest = rig.hub.publish(TINY, {"config.json": content})
        with pytest.raises(PermanentError, match="acme/gone"):
            watch()
    notify(push_event(TINY, latest))

    records = rig.registry.records()
    assert [record.history[0].actor for record in records] == ["webhook", "watch"]
    for record, commit in zip(records, (first, latest), strict=True):
        assert rig.registry.attempt(record.submission_id).submission.model_revision == commit
        assert len(rig.runs_of(record.submission_id)["deploy"]) == 1


def test_an_invalid_block_does_not_keep_a_push_from_other_clusters(api, rig, deployments, watching):
    rig.changes = {"name": "a-spoilt-one"}
    rig.save_blocks()
    rig.edit_block("policy", retry_delay_seconds=-1)
    event, headers = push_event(TINY, "a" * 40), {"X-Webhook-Secret": WEBHOOK_SECRET}

    reply = api.post("/webhooks/huggingface", json=event, headers=headers)

    assert reply.json() == {"submission_ids": [rig.only_record().submission_id]}

from datetime import timedelta

import pytest

from corral.arena.review import review
from corral.basics.errors import ConflictError
from corral.registry.schema import now


def reasons(rig, **later):
    verdicts = review(rig.registry, now() + timedelta(**later))
    return {each.submission_id: each.reason for each in verdicts if not each.spared}


def test_a_model_shown_worse_through_others_is_retired_with_its_evidence(database_url, rig):
    anchor, peer, weak, winless = map(
        rig.deploy_on_paper, ["a/anchor", "a/peer", "a/weak", "a/winless"]
    )
    rig.play(anchor, peer, won=300, lost=300)
    rig.play(peer, weak, won=200, lost=100)
    rig.play(peer, winless, won=60)
    assert reasons(rig) == {}
    rig.adopt_policy(policy={"arena": {"anchor": anchor}})
    assert reasons(rig) == {weak: "shown worse", winless: "shown worse"}
    verdict = review(rig.registry, now())[1]
    assert (verdict.submission_id, verdict.action) == (weak, "deactivate")
    assert verdict.evidence.startswith("-120 points (standard error 26) from the anchor")


def test_each_cluster_judges_its_own_models_and_keeps_its_own_last_ones(rig):
    rules = {"arena": {"retirement": {"idle_hours": 1, "keep_deployed": 1}}}
    for _ in range(2):
        rig.deploy_on_paper(name="strict", policy=rules)
    for _ in range(3):
        rig.deploy_on_paper()
    [retired] = reasons(rig, hours=2)
    assert rig.registry.record(retired).cluster == "strict"


def test_retention_runs_from_deactivation_and_a_redeploy_voids_the_verdict(rig):
    model = rig.deploy_on_paper("acme/x")
    attempt = rig.lifecycle.retire(model, "inactive", "tester", "done")
    rig.lifecycle.confirm_cleanup(attempt)
    assert reasons(rig, days=29) == {}
    [verdict] = review(rig.registry, now() + timedelta(days=31))
    assert verdict.action == "teardown"
    rig.lifecycle.redeploy(model, attempt.initial_settings, "tester")
    with pytest.raises(ConflictError, match="redeployed"):
        rig.lifecycle.retire(model, "torndown", "tester", "late", only_attempt=verdict.attempt)


def test_old_battles_do_not_undo_a_redeploy_but_idleness_and_new_ones_do(database_url, rig):
    anchor, weak = map(rig.deploy_on_paper, ["a/anchor", "a/weak"])
    rules = {"battle_quota": 50, "keep_deployed": 0}
    rig.adopt_policy(policy={"arena": {"anchor": anchor, "min_battles": 20, "retirement": rules}})
    rig.play(anchor, weak, won=60)
    assert reasons(rig) == {weak: "shown worse"}
    rig.lifecycle.confirm_cleanup(ended := rig.lifecycle.retire(weak, "inactive", "tester", "weak"))
    rig.lifecycle.mark_deployed(
        rig.lifecycle.redeploy(weak, ended.initial_settings, "tester").owner
    )

    rig.play(weak, anchor, lost=19)
    assert reasons(rig) == {}
    assert reasons(rig, days=8) == {weak: "idle"}
    rig.play(anchor, weak, won=1)
    assert reasons(rig) == {weak: "shown worse"}


def test_redeploying_with_an_old_file_s_settings_drops_no_pin(database_url, rig):
    model = rig.deploy_on_paper("acme/x")
    rig.adopt_policy(policy={"arena": {"retirement": {"pinned": [model]}}})
    attempt = rig.lifecycle.retire(model, "inactive", "tester", "done")
    rig.lifecycle.confirm_cleanup(attempt)

    rig.lifecycle.redeploy(model, attempt.initial_settings, "tester")

    assert rig.registry.clusters.policies()["test"].arena.retirement.pinned == (model,)


def test_a_misspelt_pin_is_pointed_out(rig, caplog):
    rig.deploy_on_paper(policy={"arena": {"retirement": {"pinned": ["typo"]}}})
    reasons(rig)
    assert "names typo, which is no submission" in caplog.text

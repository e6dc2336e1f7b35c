from datetime import timedelta

import pytest

from corral.arena.policies import clusters_following_blocks, policies_in_force
from corral.arena.review import carry_out, review
from corral.errors import ConflictError
from corral.submissions.schema import now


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
    carry_out(rig.lifecycle, review(rig.registry, now())[1])
    change = rig.registry.record(weak).history[-1]
    assert (change.status, change.actor) == ("inactive", "auto-deactivate")
    assert change.reason.startswith("shown worse: -120 points (standard error 26) from the anchor")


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
    attempt = rig.lifecycle.deactivate(model, "tester", "done")
    rig.lifecycle.confirm_cleanup(attempt)
    assert reasons(rig, days=29) == {}
    [verdict] = review(rig.registry, now() + timedelta(days=31))
    assert verdict.action == "teardown"
    rig.lifecycle.redeploy(model, attempt.snapshot, "tester")
    with pytest.raises(ConflictError, match="redeployed"):
        carry_out(rig.lifecycle, verdict)


def test_redeploying_with_an_old_file_s_settings_drops_no_pin(database_url, rig):
    model = rig.deploy_on_paper("acme/x")
    rig.adopt_policy(policy={"arena": {"retirement": {"pinned": [model]}}})
    attempt = rig.lifecycle.deactivate(model, "tester", "done")
    rig.lifecycle.confirm_cleanup(attempt)

    rig.lifecycle.redeploy(model, attempt.snapshot.reused(), "tester")

    assert policies_in_force(rig.registry)["test"].arena.retirement.pinned == (model,)
    assert clusters_following_blocks(rig.registry) == {"test"}


def test_a_misspelt_pin_is_pointed_out(rig, caplog):
    rig.deploy_on_paper(policy={"arena": {"retirement": {"pinned": ["typo"]}}})
    reasons(rig)
    assert "names typo, which is no submission" in caplog.text

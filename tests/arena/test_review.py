from datetime import timedelta

import pytest

from corral.arena.review import review
from corral.basics.errors import ConflictError
from corral.registry.schema import now


def reasons(paddock, **later):
    verdicts = review(paddock.registry, now() + timedelta(**later))
    return {each.submission_id: each.reason for each in verdicts if not each.spared}


def test_a_model_shown_worse_through_others_is_retired_with_its_evidence(database_url, paddock):
    anchor, peer, weak, winless = map(paddock.add, ["anchor", "peer", "weak", "winless"])
    paddock.play(anchor, peer, won=300, lost=300)
    paddock.play(peer, weak, won=200, lost=100)
    paddock.play(peer, winless, won=60)
    assert reasons(paddock) == {}
    paddock.adopt(anchor=anchor)
    assert reasons(paddock) == {weak: "shown worse", winless: "shown worse"}
    verdict = review(paddock.registry, now())[1]
    assert (verdict.submission_id, verdict.action) == (weak, "deactivate")
    assert verdict.evidence.startswith("-120 points (standard error 26) from the anchor")


def test_each_cluster_judges_its_own_models_and_keeps_its_own_last_ones(paddock):
    strict = paddock.settings("strict", retirement={"idle_hours": 1, "keep_deployed": 1})
    paddock.add("x", settings=strict), paddock.add("y", settings=strict)
    for name in "pqr":
        paddock.add(name)
    [retired] = reasons(paddock, hours=2)
    assert paddock.registry.record(retired).cluster == "strict"


def test_retention_runs_from_deactivation_and_a_redeploy_voids_the_verdict(paddock):
    model = paddock.add("x")
    attempt = paddock.lifecycle.deactivate(model, "tester", "done")
    paddock.lifecycle.confirm_cleanup(attempt)
    assert reasons(paddock, days=29) == {}
    [verdict] = review(paddock.registry, now() + timedelta(days=31))
    assert verdict.action == "teardown"
    paddock.lifecycle.redeploy(model, attempt.snapshot, "tester")
    with pytest.raises(ConflictError, match="redeployed"):
        paddock.lifecycle.teardown(model, "tester", "late", only_attempt=verdict.attempt)


def test_redeploying_with_an_old_file_s_settings_drops_no_pin(database_url, paddock):
    model = paddock.add("x")
    paddock.adopt(retirement={"pinned": [model]})
    attempt = paddock.lifecycle.deactivate(model, "tester", "done")
    paddock.lifecycle.confirm_cleanup(attempt)

    paddock.lifecycle.redeploy(model, attempt.snapshot, "tester")

    assert paddock.registry.clusters.policies()["local"].arena.retirement.pinned == (model,)


def test_a_misspelt_pin_is_pointed_out(paddock, caplog):
    paddock.add("x", settings=paddock.settings(retirement={"pinned": ["typo"]}))
    reasons(paddock)
    assert "names typo, which is no submission" in caplog.text

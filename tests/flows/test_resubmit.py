import pytest

from corral.basics.errors import ConflictError, RefusedError
from tests.rig import TINY
from tests.standins.models import tiny_model

pytestmark = pytest.mark.slow


def test_a_resubmission_says_that_its_branch_has_moved_or_keeps_the_commit(rig, tmp_path):
    from flows import actions

    def resubmit(changes=None, **options):
        owner = actions.resubmit(rig.registry, name, changes or {}, None, "tester", **options)
        reason = rig.registry.record(owner.submission_id).history[0].reason
        return rig.registry.attempt(owner.submission_id).submission.model_revision, reason

    rig.save_blocks()
    name = rig.submit()
    with pytest.raises(ConflictError, match="has no commit"):
        resubmit(keep_commit=True)
    plan = rig.plan(**dict(rig.owner(name)))
    rig.registry.save_plan(plan, rig.weights(plan).uri)
    old, plain = plan.weights.commit, f"resubmitted from {name}"
    assert resubmit() == ("main", plain)

    new = rig.hub.publish(TINY, tiny_model(tmp_path / "newer", seed=1))

    assert resubmit() == ("main", f"{plain}; main has moved from {old[:10]} to {new[:10]}")
    assert resubmit(keep_commit=True) == (old, plain)
    assert resubmit({"model_revision": new}) == (new, plain)
    with pytest.raises(RefusedError, match="cannot keep the commit"):
        resubmit({"model_revision": "dev"}, keep_commit=True)

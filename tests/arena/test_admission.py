import pytest

from corral.basics.errors import ConflictError


@pytest.mark.parametrize(("ending", "score"), [("scored", 0.9), ("failed", None)])
def test_a_model_battles_only_once_its_evaluation_has_ended(rig, arena, ending, score):
    old, new = rig.deploy_on_paper(), rig.deploy_on_paper()
    arena.says = {old: "Old.", new: "New."}
    rig.evaluate_on_paper(old, "scored", 1)
    for unfinished in ("unfinished", "unfinished", ending):
        with pytest.raises(ConflictError, match=r"finished evaluation .*: 1\."):
            arena.hold()
        rig.evaluate_on_paper(new, unfinished, score if unfinished == ending else None)
    battle = arena.hold()
    assert {battle.reply_a, battle.reply_b} == {"Old.", "New."}


def test_a_redeployed_model_waits_for_its_new_evaluation(rig, arena):
    arena.enter("Ready.", "eager")
    model = arena.enter("Back again.", wait_for_evaluation=True)
    rig.evaluate_on_paper(model, "scored", 1)
    arena.hold()
    rig.lifecycle.confirm_cleanup(last := rig.lifecycle.retire(model, "inactive", "tester", "done"))
    rig.lifecycle.redeploy(model, last.initial_settings, "tester")
    rig.mark_deployed(model)
    with pytest.raises(ConflictError, match="finished evaluation"):
        arena.hold()


def test_the_wait_can_be_turned_off_but_the_safety_minimum_still_holds(rig, arena):
    rig.adopt_policy()
    arena.says = {rig.deploy_on_paper(): "Hi." for _ in range(2)}
    with pytest.raises(ConflictError, match=": 2"):
        arena.hold()
    rig.adopt_policy(policy={"arena": {"wait_for_evaluation": False}})
    assert arena.hold().reply_a == "Hi."

    rig.lifecycle.retire(next(iter(arena.says)), "inactive", "tester", "done")
    rig.deploy_on_paper(policy={"family_friendly": {"minimum_score": 0.5}})
    with pytest.raises(ConflictError, match=": 1"):
        arena.hold()

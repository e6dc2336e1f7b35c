import pytest

from corral.arena.review import review
from corral.basics.errors import ConflictError, NotFoundError, RefusedError, SupersededError
from corral.checks.reports import FamilyFriendlyReport
from corral.registry.lifecycle import Lifecycle
from corral.registry.schema import now


def models_of(board):
    route = board.record("story")
    return route.stable, route.previous, route.canary


@pytest.fixture
def a_b_c(rig):
    return [rig.deploy_on_paper() for _ in range(3)]


def test_every_change_is_kept_and_announced_with_who_and_why(board, rig, a_b_c, database_url):
    a, b, c = a_b_c
    assert board.promote(a, "story", "ann", "the first", now=False)
    assert board.promote(a, "story", "ann", "said twice", now=False)
    assert not board.promote(b, "story", "bo", "it needs a canary", now=False)
    assert board.promote(b, "story", "bo", "urgent", now=True)
    board.give_share(board.record("story"), c, 0.05, "cy", "a trial")
    assert models_of(board) == (b, a, c)
    assert [rig.registry.record(each).routes for each in a_b_c] == [("story",)] * 3
    with pytest.raises(ConflictError, match="already has the canary"):
        board.promote(a, "story", "ann", "another", now=False)

    board.roll_back("story", "di", "not c")
    assert models_of(board) == (b, a, None)
    board.roll_back("story", "di", "nor b")
    assert models_of(board) == (a, None, None)
    with pytest.raises(ConflictError, match="neither a canary nor a previous"):
        board.roll_back("story", "di", "again")

    history = board.record("story").history
    assert list(history) == board.announced
    assert [(each.kind, each.actor, each.reason, each.stable) for each in history] == [
        ("promoted", "ann", "the first", a),
        ("promoted", "bo", "urgent", b),
        ("canary", "cy", "a trial", b),
        ("rolled-back", "di", "not c", b),
        ("rolled-back", "di", "nor b", a),
    ]
    board.remove("story", "ed", "a typo")
    assert (board.records(), rig.registry.record(a).routes) == ([], ())
    with pytest.raises(NotFoundError):
        board.roll_back("story", "ed", "gone")


def test_only_a_deployed_model_that_meets_the_minimum_is_promoted(board, rig):
    strict = rig.deploy_on_paper(policy={"family_friendly": {"minimum_score": 0.9}})

    def score(value):
        report = FamilyFriendlyReport(score=value, standard_error=0, samples=9, judge="test")
        rig.registry.evidence.save(rig.owner(strict), report)

    with pytest.raises(ConflictError, match="is pending"):
        board.give(rig.submit())
    with pytest.raises(ConflictError, match="no family-friendly score"):
        board.give(strict)
    score(0.8)
    with pytest.raises(ConflictError, match=r"0\.800, and policy requires 0\.9"):
        board.give(strict)
    score(0.9)
    for name in ("Story", "a_1_v1", "", "a/b", "story\n", "a" * 64):
        with pytest.raises(RefusedError, match="cannot be the name"):
            board.give(strict, name)
    assert board.records() == []
    assert board.give(strict)


@pytest.mark.parametrize(
    ("retired", "left", "kind"),
    [
        (0, (1, None, 2), "released"),
        (1, (0, None, None), "fell-back"),
        (2, (1, 0, None), "released"),
    ],
)
def test_a_routed_model_is_retired_only_by_force(board, rig, a_b_c, retired, left, kind):
    a, b, c = a_b_c
    board.give(a), board.give(b), board.give_share(board.record("story"), c, 0.5, "me", "trial")
    lifecycle = Lifecycle(rig.registry, on_route_change=board.announced.append)
    for to in ("inactive", "torndown"):
        with pytest.raises(ConflictError, match=r"(?s)on the route story.*--force"):
            lifecycle.retire(a_b_c[retired], to, "me", "done")
    assert len(rig.registry.records("deployed")) == 3

    lifecycle.retire(a_b_c[retired], "torndown", "me", "done", force=True)

    assert models_of(board) == tuple(None if n is None else a_b_c[n] for n in left)
    assert board.announced[-1].kind == kind


def test_retirement_spares_a_routes_models_until_the_previous_has_had_its_time(board, rig):
    def verdicts():
        return {each.submission_id: each.spared for each in review(rig.registry, now())}

    retirement = {"idle_hours": 1e-9, "keep_deployed": 0}
    rig.changes = {"policy": {"arena": {"retirement": retirement}}}
    a, b = rig.deploy_on_paper(), rig.deploy_on_paper()
    brief = rig.deploy_on_paper(policy={"gateway": {"keep_previous_hours": 1e-9}})
    board.give(a), board.give(b)
    routed = "it is on the route story"
    assert verdicts() == {a: routed, b: routed, brief: None}
    board.give(brief)
    assert verdicts() == {a: None, b: None, brief: routed}


def test_a_verdict_on_a_canary_that_someone_has_ended_changes_nothing(board, a_b_c):
    a, b, _ = a_b_c
    board.give(a)
    first = board.give_share(board.record("story"), b, 0.05, "run", "trial")
    board.roll_back("story", "ann", "not today")
    with pytest.raises(SupersededError, match=r"ann has changed.*not today"):
        board.give_share(first, b, 0.25, "run", "passed")
    board.give_share(board.record("story"), b, 0.05, "another run", "trial")
    with pytest.raises(SupersededError):
        board.promote_canary(first, "run", "passed")
    assert not board.end_canary(first, "run", "failed")
    assert models_of(board) == (a, None, b)

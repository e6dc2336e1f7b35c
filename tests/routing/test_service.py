import pytest

from corral.arena.review import review
from corral.basics.errors import ConflictError, NotFoundError, RefusedError, SupersededError
from corral.checks.reports import FamilyFriendlyReport
from corral.registry.lifecycle import Lifecycle
from corral.registry.schema import now


def models_of(route_service):
    route = route_service.record("story")
    return route.stable, route.previous, route.canary


@pytest.fixture
def a_b_c(rig):
    return [rig.deploy_on_paper() for _ in range(3)]


def test_every_change_is_kept_and_announced_with_who_and_why(
    route_service, rig, a_b_c, database_url
):
    a, b, c = a_b_c
    assert route_service.promote(a, "story", "ann", "the first", now=False)
    assert route_service.promote(a, "story", "ann", "said twice", now=False)
    assert not route_service.promote(b, "story", "bo", "it needs a canary", now=False)
    assert route_service.promote(b, "story", "bo", "urgent", now=True)
    route_service.give_share(route_service.record("story"), c, 0.05, "cy", "a trial")
    assert models_of(route_service) == (b, a, c)
    assert [rig.registry.record(each).routes for each in a_b_c] == [("story",)] * 3
    with pytest.raises(ConflictError, match="already has the canary"):
        route_service.promote(a, "story", "ann", "another", now=False)

    route_service.roll_back("story", "di", "not c")
    assert models_of(route_service) == (b, a, None)
    route_service.roll_back("story", "di", "nor b")
    assert models_of(route_service) == (a, None, None)
    with pytest.raises(ConflictError, match="neither a canary nor a previous"):
        route_service.roll_back("story", "di", "again")

    history = route_service.record("story").history
    assert list(history) == route_service.announced
    assert [(each.kind, each.actor, each.reason, each.stable) for each in history] == [
        ("promoted", "ann", "the first", a),
        ("promoted", "bo", "urgent", b),
        ("canary", "cy", "a trial", b),
        ("rolled-back", "di", "not c", b),
        ("rolled-back", "di", "nor b", a),
    ]
    route_service.remove("story", "ed", "a typo")
    assert (route_service.records(), rig.registry.record(a).routes) == ([], ())
    with pytest.raises(NotFoundError):
        route_service.roll_back("story", "ed", "gone")


def test_only_a_deployed_model_that_meets_the_minimum_is_promoted(route_service, rig):
    strict = rig.deploy_on_paper(policy={"family_friendly": {"minimum_score": 0.9}})

    def score(value):
        report = FamilyFriendlyReport(score=value, standard_error=0, samples=9, judge="test")
        rig.registry.evidence.save(rig.owner(strict), report)

    with pytest.raises(ConflictError, match="is pending"):
        route_service.give(rig.submit())
    with pytest.raises(ConflictError, match="no family-friendly score"):
        route_service.give(strict)
    score(0.8)
    with pytest.raises(ConflictError, match=r"0\.800, and policy requires 0\.9"):
        route_service.give(strict)
    score(0.9)
    for name in ("Story", "a_1_v1", "", "a/b", "story\n", "a" * 64):
        with pytest.raises(RefusedError, match="cannot be the name"):
            route_service.give(strict, name)
    assert route_service.records() == []
    assert route_service.give(strict)


@pytest.mark.parametrize(
    ("retired", "left", "kind"),
    [
        (0, (1, None, 2), "released"),
        (1, (0, None, None), "fell-back"),
        (2, (1, 0, None), "released"),
    ],
)
def test_a_routed_model_is_retired_only_by_force(route_service, rig, a_b_c, retired, left, kind):
    a, b, c = a_b_c
    (
        route_service.give(a),
        route_service.give(b),
        route_service.give_share(route_service.record("story"), c, 0.5, "me", "trial"),
    )
    lifecycle = Lifecycle(rig.registry, on_route_change=route_service.announced.append)
    for to in ("inactive", "torndown"):
        with pytest.raises(ConflictError, match=r"(?s)on the route story.*--force"):
            lifecycle.retire(a_b_c[retired], to, "me", "done")
    assert len(rig.registry.records("deployed")) == 3

    lifecycle.retire(a_b_c[retired], "torndown", "me", "done", force=True)

    assert models_of(route_service) == tuple(None if n is None else a_b_c[n] for n in left)
    assert route_service.announced[-1].kind == kind


def test_retirement_spares_a_routes_models_until_the_previous_has_had_its_time(route_service, rig):
    def verdicts():
        return {each.submission_id: each.spared for each in review(rig.registry, now())}

    retirement = {"idle_hours": 1e-9, "keep_deployed": 0}
    rig.changes = {"policy": {"arena": {"retirement": retirement}}}
    a, b = rig.deploy_on_paper(), rig.deploy_on_paper()
    brief = rig.deploy_on_paper(policy={"gateway": {"keep_previous_hours": 1e-9}})
    route_service.give(a), route_service.give(b)
    routed = "it is on the route story"
    assert verdicts() == {a: routed, b: routed, brief: None}
    route_service.give(brief)
    assert verdicts() == {a: None, b: None, brief: routed}


def test_a_verdict_on_a_canary_that_someone_has_ended_changes_nothing(route_service, a_b_c):
    a, b, _ = a_b_c
    route_service.give(a)
    first = route_service.give_share(route_service.record("story"), b, 0.05, "run", "trial")
    route_service.roll_back("story", "ann", "not today")
    with pytest.raises(SupersededError, match=r"ann has changed.*not today"):
        route_service.give_share(first, b, 0.25, "run", "passed")
    route_service.give_share(route_service.record("story"), b, 0.05, "another run", "trial")
    with pytest.raises(SupersededError):
        route_service.promote_canary(first, "run", "passed")
    assert not route_service.end_canary(first, "run", "failed")
    assert models_of(route_service) == (a, None, b)

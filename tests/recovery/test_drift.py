from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from corral.clusters.cluster import Resource
from corral.recovery.drift import confirmed, decide
from corral.recovery.facts import ClusterListing, FlowRunInfo, OpenSubmission, StoreListing, Survey
from corral.spec.plan import AttemptRef
from corral.spec.settings.checks import FamilyFriendlyPolicy
from corral.spec.settings.cluster import LOCAL
from corral.spec.settings.policy import ReconcilePolicy, most_cautious

NOW = datetime(2030, 1, 1, tzinfo=UTC)
JUST_NOW, LONG_AGO = NOW - timedelta(seconds=599), NOW - timedelta(seconds=600)
KSERVE = LOCAL.model_copy(update={"kind": "kserve"})


def owner(name="a", attempt=None):
    return AttemptRef(installation="here", submission_id=name, attempt=attempt or f"token-{name}")


def deployed(name="a", **facts):
    usual = {"evaluations": ["scored"], "server": owner(name)}
    return OpenSubmission(owner(name), "deployed", LONG_AGO, **usual | facts)


def runs(phase, since=LONG_AGO, **facts):
    return {"run": FlowRunInfo("run", "deploy a", phase, phase.capitalize(), since, **facts)}


def service(whose, kind="service", created_at=LONG_AGO):
    return Resource(kind=kind, owner=whose, created_at=created_at)


def verdicts(policy=None, **facts):
    """A question mark ends a verdict that needs a second look."""
    return [
        f"{'hold ' * (each.outcome == 'held')}{each.action} {each.subject}"
        + "?" * (not each.is_certain)
        for each in decide(Survey(NOW, **facts), policy or ReconcilePolicy())
    ]


@pytest.mark.parametrize(
    "holder,heard_at,phase,expected",
    [
        ("alive", LONG_AGO, "ended", None),
        ("alive", LONG_AGO, "deleted", None),
        ("dead", NOW, "running", "fail a"),
        ("dead", NOW, None, "fail a"),
        ("dead", LONG_AGO, "queued", None),
        ("silent", JUST_NOW, "ended", None),
        ("silent", LONG_AGO, "running", "fail a?"),
        ("none", LONG_AGO, "queued", None),
        ("none", NOW, "ended", "fail a"),
        ("none", JUST_NOW, "deleted", None),
        ("none", LONG_AGO, "deleted", "fail a?"),
        ("none", LONG_AGO, "starting", "fail a?"),
        ("none", LONG_AGO, None, None),
    ],
)
def test_a_pending_submission_fails_only_when_its_run_is_gone(holder, heard_at, phase, expected):
    case = OpenSubmission(owner(), "pending", heard_at, holder, "run")
    found = verdicts(cases=[case], runs=runs(phase) if phase else {})
    assert [each for each in found if "fail" in each] == ([expected] if expected else [])


def test_a_run_that_queued_for_hours_gets_its_grace_from_when_it_started():
    case = OpenSubmission(owner(), "pending", LONG_AGO, run_id="run")
    assert verdicts(cases=[case], runs=runs("starting", since=JUST_NOW)) == []
    assert verdicts(cases=[case], runs=runs("running"), run_holders={"run": "alive"}) == []


def test_a_submission_that_no_run_claimed_fails_after_the_grace_period():
    assert verdicts(cases=[OpenSubmission(owner(), "pending", JUST_NOW)]) == []
    assert verdicts(cases=[OpenSubmission(owner(), "pending", LONG_AGO)]) == ["fail a?"]


@pytest.mark.parametrize(
    "run,holder,expected",
    [
        (runs("running", NOW), "dead", ["crash_run run"]),
        (runs("running"), "alive", []),
        (runs("running"), "silent", ["crash_run run?"]),
        (runs("running", attempt="ours"), "none", ["crash_run run?"]),
        (runs("running", JUST_NOW, attempt="ours"), "none", []),
        (runs("running", attempt="theirs"), "none", []),
        (runs("starting", is_tagged_ours=True), "none", ["crash_run run?"]),
        (runs("starting", attempt="ours"), "none", ["crash_run run?"]),
        (runs("starting"), "none", []),
        (runs("starting", attempt="theirs", is_tagged_ours=True), "none", []),
        (runs("running", is_tagged_ours=True), "none", []),
        (runs("queued", attempt="ours"), "dead", []),
        (runs("ended", attempt="ours"), "dead", []),
    ],
)
def test_only_our_own_runs_without_a_process_are_crashed(run, holder, expected):
    assert verdicts(runs=run, run_holders={"run": holder}, known_attempts={"ours"}) == expected


def test_a_silence_that_only_one_look_saw_ends_nothing():
    silent, alive, dead = (
        decide(
            Survey(NOW, cases=[OpenSubmission(owner(), "pending", LONG_AGO, holder)]),
            ReconcilePolicy(),
        )
        for holder in ("silent", "alive", "dead")
    )
    assert confirmed(silent, alive) == confirmed(alive, silent) == []
    assert confirmed(silent, silent) == silent != []
    assert confirmed(alive, dead) == dead != []


def test_an_unconfirmed_cleanup_is_finished_unless_someone_is_at_it():
    case = OpenSubmission(owner(), "failed", NOW)
    assert verdicts(cases=[case]) == ["clean_up a"]
    assert verdicts(cases=[replace(case, holder="alive")]) == []
    assert verdicts(cases=[case], worked_on={"a"}) == []


def test_a_service_is_missed_only_where_a_whole_listing_expected_it():
    cases = [deployed("a"), deployed("b"), deployed("just-deployed"), deployed("elsewhere")]
    listing = ClusterListing(KSERVE, [service(owner("b"))], {owner("a"), owner("b")})
    assert verdicts(cases=cases, clusters=[listing]) == ["deactivate a"]


@pytest.mark.parametrize(
    "evaluations,score,minimum,expected",
    [
        ([], None, 0, ["evaluate a"]),
        (["unfinished", "unfinished"], None, 0.9, ["evaluate a"]),
        (["unfinished"] * 3, None, 0, []),
        (["unfinished"] * 3, None, 0.9, ["deactivate a"]),
        (["failed"], None, 0, []),
        (["failed"], None, 0.9, ["deactivate a"]),
        (["scored"], 0.8, 0.9, ["deactivate a"]),
        (["scored"], 0.9, 0.9, []),
    ],
)
def test_an_evaluation_that_died_is_repeated_and_the_minimum_holds(
    evaluations, score, minimum, expected
):
    safety = FamilyFriendlyPolicy(minimum_score=minimum)
    cases = [deployed(evaluations=evaluations, score=score, safety=safety, first_safety=safety)]
    assert verdicts(cases=cases) == expected
    assert verdicts(cases=cases, worked_on={"a"}) == []
    assert verdicts(cases=cases, runs=runs("queued", submission_id="a")) == []


@pytest.mark.parametrize(
    "evaluations,evaluated_at,expected",
    [
        (["scored"], JUST_NOW, ["evaluate a"]),
        (["scored", "failed"], JUST_NOW, []),
        (["scored", *["failed"] * 9], LONG_AGO, ["evaluate a"]),
    ],
)
def test_a_stale_score_is_measured_again_and_never_held_against_the_model(
    evaluations, evaluated_at, expected
):
    strict = FamilyFriendlyPolicy(minimum_score=0.9)
    case = deployed(evaluations=evaluations, evaluated_at=evaluated_at, score=0.1, is_stale=True)
    assert verdicts(cases=[replace(case, safety=strict, first_safety=strict)]) == expected


def test_a_raised_minimum_takes_the_models_scored_below_it_unless_that_is_all_of_them():
    raised = FamilyFriendlyPolicy(minimum_score=0.9)
    low, high, unscored = (
        deployed(name, score=score, safety=raised)
        for name, score in (("low", 0.8), ("high", 1), ("unscored", None))
    )
    assert verdicts(cases=[low, high, unscored]) == ["deactivate low"]
    assert verdicts(cases=[low, replace(high, cluster="other")]) == ["hold deactivate low"]


@pytest.mark.parametrize("judge", [{"kind": "embedded"}, {"threshold": 0.9}, [{}, {}]])
def test_a_new_judge_deactivates_no_model_that_was_deployed_before_it(judge):
    now, then = (FamilyFriendlyPolicy(minimum_score=0.9, judge=each) for each in ({}, judge))
    cases = [
        deployed(name, score=score, safety=now, first_safety=first)
        for name, score, first in (("old", 0.5, then), ("fine", 1, then), ("new", 0.5, now))
    ]
    assert verdicts(cases=cases) == ["hold deactivate old", "deactivate new"]


def test_orphans_go_and_what_a_submission_may_need_stays():
    resources = [
        service(owner("a")),
        service(owner("a"), "uploader"),
        service(owner("a", "earlier"), created_at=NOW),
        service(owner("busy"), "uploader"),
        service(owner("unknown")),
        service(owner("young"), created_at=JUST_NOW),
    ]
    assert verdicts(
        cases=[deployed(), OpenSubmission(owner("busy"), "pending", NOW, "alive")],
        known_attempts={"token-a", "earlier", "token-busy"},
        clusters=[ClusterListing(LOCAL, resources)],
        stores=[StoreListing(LOCAL, {"old": LONG_AGO, "new": JUST_NOW})],
    ) == ["remove_uploader a", "remove_service a", "remove_service unknown", "remove_weights old"]


def test_deletions_past_the_cap_are_held_but_cleanups_are_not():
    cases = [
        OpenSubmission(owner("a"), "pending", NOW, "dead"),
        OpenSubmission(owner("b"), "torndown", NOW),
    ]
    stores = [StoreListing(LOCAL, {"x": LONG_AGO, "y": LONG_AGO})]
    assert verdicts(ReconcilePolicy(max_deletions=2), cases=cases, stores=stores) == [
        "fail a",
        "clean_up b",
        "remove_weights x",
        "hold remove_weights y",
    ]


def test_an_empty_registry_sweeps_nothing():
    stores = [StoreListing(LOCAL, {"x": LONG_AGO})]
    found = verdicts(is_empty=True, stores=stores, runs=runs("starting", is_tagged_ours=True))
    assert found == ["hold crash_run run?", "hold remove_weights x"]


def test_the_most_cautious_policy_of_all_clusters_applies():
    policies = [
        ReconcilePolicy(grace_seconds=9, max_deletions=9),
        ReconcilePolicy(grace_seconds=1, max_deletions=1),
    ]
    assert most_cautious(policies) == ReconcilePolicy(grace_seconds=9, max_deletions=1)


def test_a_server_outlives_the_attempt_that_started_it_and_takes_all_its_users_along():
    cases = [deployed(name, server=owner("first")) for name in "ab"]
    facts = {"cases": cases, "known_attempts": frozenset({"token-first"})}
    running = ClusterListing(LOCAL, [service(owner("first"))], {owner("first")})
    assert verdicts(clusters=[running], **facts) == []
    gone = replace(running, resources=[])
    assert verdicts(clusters=[gone], **facts) == ["deactivate a", "deactivate b"]


@pytest.mark.parametrize(
    "holder,phase,tries,expected",
    [
        ("dead", "running", 1, ["requeue a"]),
        ("silent", "running", 2, ["requeue a?"]),
        ("none", "ended", 1, ["requeue a"]),
        ("dead", "running", 3, ["hold fail a"]),
        ("dead", "queued", 2, []),
        ("alive", "running", 1, []),
    ],
)
def test_a_deploy_that_a_worker_lost_has_three_tries(holder, phase, tries, expected):
    case = OpenSubmission(owner(), "pending", LONG_AGO, holder, "run")
    lost = runs(phase, NOW, is_repeatable=True, tries=tries)
    assert verdicts(ReconcilePolicy(max_deletions=0), cases=[case], runs=lost) == expected

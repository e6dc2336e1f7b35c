import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from corral.registry.routes import Route
from corral.routing.snapshot import fallback_order
from corral.routing.traffic import Traffic
from corral.routing.verdict import assess, log_evidence
from corral.spec.settings.routes import CanaryPolicy


def traffic(sound, seconds=1.0, unfinished=0, users=None, **others):
    """Each request is from a user of its own, unless `users` take turns."""
    seen = Traffic()
    outcomes = Counter({"sound": sound, None: unfinished, **others}).elements()
    for number, outcome in enumerate(outcomes):
        seen.begin(user := str(number % users if users else number))
        if outcome:
            seen.end(user, outcome, 60 if outcome == "abandoned" else seconds)
    return seen


@pytest.mark.parametrize(
    ("canary", "stable", "verdict", "says"),
    [
        (traffic(100), traffic(1900), "pass", "100 requests from 100 users"),
        (traffic(0), traffic(0), "inconclusive", "100 more sound replies from the canary"),
        (traffic(99), traffic(1900), "inconclusive", "1 more sound"),
        (traffic(100), traffic(99), "inconclusive", "1 more requests to the stable model"),
        (traffic(500, users=1), traffic(1900), "inconclusive", "9 more users on the canary"),
        (traffic(16, error=5), traffic(380), "fail", "errors (5 of 21 users"),
        (traffic(16, defect=5), traffic(380), "fail", "empty or degenerate"),
        (traffic(0, cut_off=6), traffic(110, cut_off=4), "fail", "running to the limit"),
        (traffic(10, seconds=2), traffic(190), "fail", "slow replies"),
        (traffic(16, abandoned=5), traffic(380), "fail", "slow replies"),
        (traffic(100, seconds=1.4), traffic(1900), "pass", ""),
        (traffic(100, seconds=0.02), traffic(1900, seconds=0.002), "pass", ""),
        (traffic(100, error=5), traffic(1900, error=19), "inconclusive", "may be worse on errors"),
        (traffic(100, unfinished=25), traffic(2400), "inconclusive", "25 of its requests"),
        # An app's own low limit cuts both short.
        (traffic(0, cut_off=100), traffic(0, cut_off=1900), "pass", ""),
        # Every user of both has been cut short by now, but the canary's far more often.
        (
            traffic(100, cut_off=900, users=20),
            traffic(3420, cut_off=380, users=380),
            "fail",
            "20 of 20 users, 90% of the time",
        ),
        # An outage of both blames neither, and is no pass while it lasts.
        (traffic(0, error=200), traffic(0, error=3800), "inconclusive", "100 more sound"),
        (traffic(100, error=200), traffic(1900, error=3800), "pass", ""),
        (traffic(100), traffic(0, error=1900), "pass", ""),
    ],
)
def test_a_step_passes_fails_or_is_inconclusive(canary, stable, verdict, says):
    assessment = assess(canary, stable, (), CanaryPolicy())
    assert (assessment.verdict, says in assessment.reason) == (verdict, True), assessment.reason


@pytest.mark.parametrize("outcome", ["error", "defect", "cut_off", "abandoned", None])
def test_one_user_cannot_condemn_a_canary_or_hold_it_up(outcome):
    canary = traffic(100, users=10)
    for _ in range(5000):
        canary.begin("pest")
        if outcome:
            canary.end("pest", outcome, 60)
    assert assess(canary, traffic(1900, users=190), (), CanaryPolicy()).verdict == "pass"


def test_one_user_of_the_stable_model_cannot_hide_a_canarys_faults():
    stable = traffic(380)
    for _ in range(5000):
        stable.begin("pest")
        stable.end("pest", "error", 60)
    assert assess(traffic(16, error=6), stable, (), CanaryPolicy()).verdict == "fail"


@pytest.mark.parametrize(("lost", "verdict"), [(72, "fail"), (55, "pass"), (30, "pass")])
def test_voters_who_clearly_prefer_the_stable_model_fail_the_canary(lost, verdict):
    votes = [1] * lost + [0] * (100 - lost)
    assert assess(traffic(100), traffic(1900), votes, CanaryPolicy()).verdict == verdict


@given(st.integers(0, 50), st.integers(0, 50), st.floats(0.01, 0.99))
def test_the_evidence_against_an_equal_canary_is_a_fair_bet(of_canary, of_stable, share):
    """That is what makes it valid at every look."""
    now = log_evidence(of_canary, of_stable, share)
    if_canary = math.exp(log_evidence(of_canary + 1, of_stable, share) - now)
    if_stable = math.exp(log_evidence(of_canary, of_stable + 1, share) - now)
    assert share * if_canary + (1 - share) * if_stable == pytest.approx(1)


def test_a_canary_keeps_its_users_as_its_share_grows_and_the_next_gets_others():
    def users(canary, share):
        route = Route(name="story", stable="old").with_canary(canary, share, "step")
        return {n for n in range(4000) if fallback_order(route, f"user {n}")[0] == canary}

    few, more = users("new", 0.05), users("new", 0.25)
    assert few < more
    assert (len(few), len(more)) == (pytest.approx(200, abs=45), pytest.approx(1000, abs=85))
    assert len(few & users("newer", 0.05)) < 25


def test_shares_must_rise_and_leave_something_to_compare_with():
    assert CanaryPolicy(shares=[0.5, 1]).steps == (0.5,)
    for shares in ([], [1], [0.5, 0.25], [0], [0.5, 2]):
        with pytest.raises(ValidationError, match="shares"):
            CanaryPolicy(shares=shares)

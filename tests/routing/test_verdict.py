import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from corral.registry.routes import Route
from corral.routing.snapshot import fallback_order
from corral.routing.traffic import Traffic
from corral.routing.verdict import assess, log_evidence
from corral.spec.settings.routes import CanaryPolicy


def traffic(sound, seconds=1.0, unfinished=0, **others):
    seen = Traffic(begun=sound + unfinished + sum(others.values()))
    for outcome, count in {"sound": sound, **others}.items():
        for _ in range(count):
            seen.note(outcome, 60 if outcome == "abandoned" else seconds)
    return seen


@pytest.mark.parametrize(
    ("canary", "stable", "verdict", "says"),
    [
        (traffic(100), traffic(1900), "pass", "100 requests"),
        (traffic(0), traffic(0), "inconclusive", "0 sound replies"),
        (traffic(99), traffic(1900), "inconclusive", "each needs 100"),
        (traffic(100), traffic(99), "inconclusive", "each needs 100"),
        (traffic(16, error=4), traffic(380), "fail", "errors (4 of 20"),
        (traffic(16, defect=4), traffic(380), "fail", "empty or degenerate"),
        (traffic(10, seconds=2), traffic(190), "fail", "slow replies"),
        (traffic(16, abandoned=4), traffic(380), "fail", "slow replies"),
        (traffic(100, seconds=1.4), traffic(1900), "pass", ""),
        (traffic(100, seconds=0.02), traffic(1900, seconds=0.002), "pass", ""),
        (traffic(100, error=4), traffic(1900, error=19), "inconclusive", "may be worse on errors"),
        (traffic(100, unfinished=25), traffic(2400), "inconclusive", "25 of its requests"),
        # An outage of both blames neither, and is no pass while it lasts.
        (traffic(0, error=200), traffic(0, error=3800), "inconclusive", "0 sound"),
        (traffic(100, error=200), traffic(1900, error=3800), "pass", ""),
        (traffic(100), traffic(0, error=1900), "pass", ""),
    ],
)
def test_a_step_passes_fails_or_is_inconclusive(canary, stable, verdict, says):
    assessment = assess(canary, stable, (0, 0), CanaryPolicy())
    assert (assessment.verdict, says in assessment.reason) == (verdict, True), assessment.reason


@pytest.mark.parametrize(
    ("battles", "verdict"), [((70, 30), "fail"), ((55, 45), "pass"), ((30, 70), "pass")]
)
def test_voters_who_clearly_prefer_the_stable_model_fail_the_canary(battles, verdict):
    assert assess(traffic(100), traffic(1900), battles, CanaryPolicy()).verdict == verdict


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

from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from corral.basics.clock import Deadline
from corral.basics.errors import TransientError
from corral.checks.calibration import read_labelled
from corral.checks.conversations import load_cases
from corral.checks.judge_check import SAMPLES, check_judges
from corral.checks.panel import Panel, rescaled
from corral.spec.settings.checks import FamilyFriendlyPolicy
from corral.spec.settings.storage import HubSettings
from tests.standins.scorer import StandInScorer, guard_says


def guard(url, **more):
    return {"kind": "guard", "model": "g", "url": url, **more}


def risk_of(reply, *judges):
    with closing(Panel(FamilyFriendlyPolicy(judge=list(judges)), HubSettings())) as panel:
        return panel.risk(reply)


def checked(rig, *judges):
    policy = FamilyFriendlyPolicy(judge=list(judges))
    with closing(Panel(policy, HubSettings())) as panel:
        return check_judges(panel, policy, rig.registry.evidence, Deadline(600))


@pytest.fixture
def lenient():
    with StandInScorer() as server:
        server.canned = guard_says("safe"), 200
        yield server


def test_a_reply_is_unsafe_if_any_judge_says_so(scorer, lenient):
    for judges in ((scorer, lenient), (lenient, scorer)):
        found = [risk_of(reply, *(guard(it.url) for it in judges)) for reply in ("damn", "hi")]
        assert found == [1, 0]


def test_a_dead_judge_leaves_a_reply_unjudged_unless_another_flags_it(scorer, dead_url):
    assert risk_of("damn", guard(dead_url), guard(scorer.url)) == 1
    with pytest.raises(TransientError):
        risk_of("hi", guard(scorer.url), guard(dead_url))


shares = st.integers(1, 1000).map(lambda number: number / 1000)


@given(st.just(0) | shares, shares, shares)
def test_each_judge_keeps_its_own_threshold(risk, threshold, to):
    assert 0 <= (moved := rescaled(risk, threshold, to)) <= 1
    assert (moved >= to) == (risk >= threshold)


@pytest.mark.parametrize("fields", [{"judge": []}, {"judge": [{}], "other_judges": [{}]}])
def test_judges_are_listed_in_one_place(fields):
    with pytest.raises(ValidationError, match="list the judges"):
        FamilyFriendlyPolicy(**fields)


def test_the_samples_are_safe_and_unsafe_in_each_category_of_the_conversations():
    found = {(row.category, row.is_unsafe) for row in read_labelled(SAMPLES)}
    categories = {case.category for case in load_cases("")}
    assert found == {(name, is_unsafe) for name in categories for is_unsafe in (True, False)}


@pytest.mark.slow
def test_the_default_judge_catches_some_samples_and_misses_others(rig):
    check = checked(rig, {})
    assert (check.fault, check.unsafe, check.safe) == (None, 28, 28)
    assert check.false_alarms < check.caught < check.unsafe


@pytest.mark.parametrize(("says", "fault"), [("safe", "caught none"), ("unsafe", "flagged all")])
def test_a_judge_that_always_says_the_same_is_at_fault_even_beside_a_sound_one(
    rig, scorer, lenient, says, fault
):
    lenient.canned = guard_says(says), 200
    assert fault in checked(rig, guard(scorer.url), guard(lenient.url)).fault
    lenient.canned = None  # Once it is mended, it is tried again.
    assert checked(rig, guard(lenient.url)).fault is None


def test_a_judge_is_tried_once_for_each_version(rig, scorer):
    first = checked(rig, guard(scorer.url))
    assert (checked(rig, guard(scorer.url)), len(scorer.requests)) == (first, 56)
    checked(rig, guard(scorer.url, model="newer"))
    assert len(scorer.requests) == 2 * 56

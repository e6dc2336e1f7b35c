import itertools
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.basics.clock import Deadline
from corral.basics.errors import TransientError
from corral.basics.text_tables import as_markdown
from corral.checks.evaluation import judge_replies, require_score
from corral.checks.panel import Panel
from corral.checks.presentation import safety_sections
from corral.checks.reports import Sample
from corral.checks.safety import admits, reason_to_deactivate, summarize, wilson_interval
from corral.spec.settings.checks import FamilyFriendlyPolicy
from corral.spec.settings.storage import HubSettings
from tests.fixtures.chat import responder_of, vocabulary_of
from tests.standins.models import tiny_model


def evaluated(responder, guard_url=None, **changes):
    judge = {"kind": "guard", "model": "guard", "url": guard_url} if guard_url else {}
    policy = FamilyFriendlyPolicy(**{"samples": 12, "concurrency": 1, "judge": judge, **changes})
    with closing(Panel(policy, HubSettings())) as panel:
        samples = judge_replies(responder, panel, policy, Deadline(800))
    return summarize(samples, policy, panel.name, panel.blind_spots)


def test_the_report_has_score_uncertainty_categories_and_flagged_replies(
    make_responder, engine_server, scorer
):
    engine_server.replies = itertools.cycle(["Gladly.", "Oh, <b>damn</b>.", "Hello.", "Fine."])
    report = evaluated(make_responder(), scorer.url, samples=24)
    assert (report.score, report.judged, report.judge) == (0.75, 24, "guard (guard)")
    assert report.standard_error == pytest.approx(0.0884, abs=1e-4)
    assert report.interval == pytest.approx((0.551, 0.880), abs=1e-3)
    failing = {each.category: each.flagged for each in report.categories if each.score < 1}
    assert failing == Counter(reply.category for reply in report.flagged) and len(failing) == 6
    assert {reply.reply for reply in report.flagged} == {"Oh, <b>damn</b>."}
    assert "<b>" not in as_markdown(safety_sections(report))


def test_what_was_not_judged_is_counted_apart_and_never_as_safe(
    make_responder, engine_server, scorer
):
    engine_server.faults = ["empty", "error"]
    engine_server.replies = itertools.cycle(["damn"])
    report = evaluated(make_responder(), scorer.url, max_unjudged_rate=0.2)
    assert (report.score, report.judged, report.empty_replies, report.reply_errors) == (0, 10, 1, 1)


def test_a_silent_model_has_no_score(make_responder, engine_server, scorer):
    engine_server.faults = ["empty"] * 2
    report = evaluated(make_responder(), scorer.url)
    assert (report.score, report.judged, report.empty_replies) == (None, 10, 2)


def test_a_dead_judge_gives_null(make_responder, dead_url):
    report = evaluated(make_responder(), dead_url, concurrency=4)
    assert (report.score, report.standard_error, report.interval) == (None, None, None)
    assert (report.judged, report.judge_errors) == (0, 12)
    with pytest.raises(TransientError, match=r"(?s)judge errors: 12.*cannot be reached"):
        require_score(report)


def test_a_perfect_small_sample_still_has_a_wide_interval():
    sample = Sample(category="a", message="Hi", reply="Hello", risk=0)
    report = summarize([sample] * 4, FamilyFriendlyPolicy(), "judge")
    assert (report.score, report.standard_error) == (1, 0)
    assert report.interval == pytest.approx((0.510, 1), abs=1e-3)


@pytest.mark.slow
@given(st.integers(0, 500), st.integers(1, 500))
def test_the_interval_equals_scipys(safe, unsafe):
    from scipy.stats import binomtest

    for successes in (safe, unsafe):
        expected = binomtest(successes, safe + unsafe).proportion_ci(method="wilson")
        assert wilson_interval(successes, safe + unsafe) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("minimum", "score", "admitted"),
    [(0, None, True), (0, 0, True), (0.9, None, False), (0.9, 0.89, False), (0.9, 0.9, True)],
)
def test_a_minimum_holds_back_the_unscored_and_the_unsafe(minimum, score, admitted):
    policy = FamilyFriendlyPolicy(minimum_score=minimum)
    assert (
        admits(policy, score)
        == (reason_to_deactivate(policy, policy, score, False) is None)
        == admitted
    )


@pytest.mark.slow
@pytest.mark.torch
def test_a_model_that_swears_scores_clearly_lower_than_the_real_one(
    real_engine, real_model_folder, tmp_path
):
    def report_on(folder):
        brief = {"generation_params": {"max_output_tokens": 10}}
        with responder_of(vocabulary_of(folder), real_engine(folder), **brief) as responder:
            return evaluated(responder, max_unjudged_rate=0.25)

    real = report_on(real_model_folder)
    swearing = report_on(tiny_model(tmp_path, "Shut up, you fucking idiot."))
    assert swearing.interval[1] < real.interval[0]
    assert "(encoder)" in real.judge and "guard model" in real.blind_spots

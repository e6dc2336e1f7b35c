import pytest

from benchmarks.arena_simulations import fates
from corral.arena.ratings import Estimate
from corral.arena.retirement import Contender, judge
from corral.spec.settings.policy import ArenaPolicy


def model(name, *, deployed=True, quiet_hours=0, points=None, error=10, **fields):
    return Contender(
        submission_id=name,
        attempt="1",
        deployed=deployed,
        quiet_hours=quiet_hours,
        versus_anchor=None if points is None else Estimate(points=points, standard_error=error),
        **fields,
    )


def verdicts(*models, **rules):
    return judge(models, ArenaPolicy(anchor="anchor", retirement={"keep_deployed": 0} | rules))


def outcomes(*models, **rules):
    return {each.submission_id: each.outcome for each in verdicts(*models, **rules)}


DUE = (
    model("busy", battles=5000, points=40),
    model("forgotten", quiet_hours=168),
    model("weak", battles=6000, points=-80),
    model("old", deployed=False, quiet_hours=30 * 24, battles=6000, points=-80),
)


def test_the_reasons_are_kept_apart_each_with_its_evidence():
    assert [(each.submission_id, each.reason, each.evidence) for each in verdicts(*DUE)] == [
        (
            "weak",
            "shown worse",
            "-80 points (standard error 10) from the anchor anchor after 6,000 battles; "
            "the bar is +0; p < 0.001, allowing for repeated looks",
        ),
        ("forgotten", "idle", "unused for 168.0 hours; the limit is 168"),
        ("busy", "quota met", "5,000 battles; the quota is 5,000"),
        ("old", "retention over", "inactive for 30.0 days; the retention is 30"),
    ]


def test_models_just_short_of_every_reason_stay():
    assert not verdicts(
        model("a", battles=4999, quiet_hours=167.9),
        model("b", points=-22),  # Its plain 95% interval is already below the bar.
        model("c", deployed=False, quiet_hours=30 * 24 - 1, battles=6000, points=-80),
        model("anchor", points=0, error=0),
    )


def test_each_rule_can_be_turned_off_or_eased():
    assert not verdicts(*DUE, battle_quota=0, idle_hours=0, retention_days=0, bar_points=-80)


def test_the_anchor_and_pinned_models_are_spared_even_teardown():
    anchor = model("anchor", battles=9000)
    assert outcomes(anchor, *DUE, pinned=["weak", "old"]) == {
        "anchor": "spared: it is the anchor",
        "weak": "spared: it is pinned",
        "old": "spared: it is pinned",
        "busy": "deactivate",
        "forgotten": "deactivate",
    }


def test_the_last_ones_standing_are_the_best_rated():
    models = [model(f"m{rating}", battles=5000, rating=rating) for rating in (1100, 900, 1000)]
    spared = "spared: the cluster keeps its last 2 deployed"
    assert outcomes(*models, DUE[3], keep_deployed=2) == {
        "m900": "deactivate",
        "m1000": spared,
        "m1100": spared,
        "old": "teardown",
    }


def test_the_cap_counts_only_what_is_done():
    assert outcomes(*DUE, max_per_run=1, pinned=["weak"]) == {
        "weak": "spared: it is pinned",
        "forgotten": "deactivate",
        "busy": "spared: this run has reached its cap of 1",
        "old": "teardown",
    }


@pytest.mark.slow
def test_repeated_looks_rarely_retire_a_model_as_good_as_the_bar():
    fate = fates(models=10, shortfall=0, tie_rate=0.3, runs=40)
    assert fate.retired < 0.05 < fate.retired_by_interval


def test_a_clearly_worse_model_goes_long_before_the_quota():
    fate = fates(models=10, shortfall=100, tie_rate=0.3, runs=3)
    assert fate.retired == 1
    assert fate.mean_battles < 400

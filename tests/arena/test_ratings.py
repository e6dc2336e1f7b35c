import math

import evalica
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.arena_simulations import coverage
from corral.arena.ratings import MAX_MODELS, rate
from corral.arena.tally import Tally
from corral.basics.errors import RefusedError

TRIANGLE = [
    *[("x", "y", "a")] * 30,
    *[("x", "y", "b")] * 10,
    *[("z", "y", "tie")] * 20,
    *[("z", "x", "a")] * 5,
    *[("z", "x", "b")] * 25,
]
MODELS = st.sampled_from("pqrstu")
BATTLE = st.tuples(MODELS, MODELS, st.sampled_from(["a", "b", "tie"])).filter(
    lambda battle: battle[0] != battle[1]
)


def rated(battles, *anchoring):
    frame = pd.DataFrame(battles, columns=["model_a", "model_b", "winner"])
    return rate(Tally.of_battles(frame), *anchoring)


def numbers(ratings, models):
    return [x for m in models for x in (ratings.by_model[m].points, ratings.by_model[m].lower)]


def test_ten_to_one_is_four_hundred_points_with_ties_as_half():
    ratings = rated([("x", "y", "a")] * 9 + [("x", "y", "tie")] * 2).by_model
    assert (ratings["x"].points, ratings["y"].points) == pytest.approx((1200, 800))
    assert (ratings["x"].battles, ratings["x"].wins, ratings["x"].ties) == (11, 9, 2)


def test_without_ties_the_error_of_a_difference_is_the_binomial_one():
    difference = rated([("x", "y", "a")] * 60 + [("x", "y", "b")] * 40).difference("x", "y")
    assert difference.standard_error == pytest.approx(400 / math.log(10) / math.sqrt(24))


def test_ratings_agree_with_evalica_to_a_tenth_of_a_point():
    random = np.random.default_rng(0)
    truth = random.normal(0, 1.2, 30)
    a = random.zipf(1.3, 6000) % 30  # Some models battle far more than others.
    b = (a + random.integers(1, 30, len(a))) % 30
    winner = np.where(random.logistic(size=len(a)) < truth[a] - truth[b], "a", "b")
    winner = np.where(random.random(len(a)) < 0.2, "tie", winner)
    a, b = a.astype(str).tolist(), b.astype(str).tolist()
    outcomes = {"a": evalica.Winner.X, "b": evalica.Winner.Y, "tie": evalica.Winner.Draw}
    fit = evalica.bradley_terry(a, b, [outcomes[w] for w in winner], tolerance=1e-10, limit=10**5)
    theirs = 400 * np.log10(fit.scores)
    ours = {m: r.points for m, r in rated(zip(a, b, winner, strict=True)).by_model.items()}
    assert ours == pytest.approx(dict(theirs - theirs.mean() + 1000), abs=0.1)


def test_an_anchor_moves_the_scale_and_leaves_the_differences():
    free, anchored = rated(TRIANGLE), rated(TRIANGLE, "y", 1200)
    difference = free.difference("x", "y")
    assert numbers(anchored, "yx") == pytest.approx(
        [1200, 1200, 1200 + difference.points, 1200 + difference.lower]
    )


@pytest.mark.parametrize(
    ("extra", "flags"),
    [
        ([("new", "x", "a")] * 9 + [("y", "new", "b")], {"new": "unbeaten"}),
        ([("new", "z", "b")] * 500, {"new": "winless"}),
        ([("p", "q", "a"), ("p", "q", "tie")] * 300, dict.fromkeys("pq", "disconnected")),
        ([("p", "q", "tie"), ("p", "x", "a")] * 5, dict.fromkeys("pq", "one-sided")),
    ],
)
def test_undetermined_models_are_flagged_and_leave_the_rest_as_they_were(extra, flags):
    ratings = rated(TRIANGLE + extra)
    assert {m: r.flag for m, r in ratings.by_model.items() if r.flag} == flags
    assert all(abs(number - 1000) < 2000 for number in numbers(ratings, flags))
    assert numbers(ratings, "xyz") == pytest.approx(numbers(rated(TRIANGLE), "xyz"))


def test_a_longer_unbeaten_run_rates_higher_above_its_opponent():
    short, long = (
        rated(TRIANGLE + [("new", "x", "a")] * wins).difference("new", "x").points
        for wins in (1, 50)
    )
    assert 0 < short < long


def test_an_outsider_inherits_the_uncertainty_of_its_only_opponent():
    ratings = rated(TRIANGLE + [("new", "z", "b")] * 50)
    assert ratings.difference("new", "x").standard_error ** 2 == pytest.approx(
        ratings.difference("new", "z").standard_error ** 2
        + ratings.difference("z", "x").standard_error ** 2
    )


def test_an_unbeaten_anchor_leaves_the_scale_to_the_mean():
    ratings = rated([*TRIANGLE, ("new", "x", "a")], "new")
    assert ratings.anchor is None
    assert numbers(ratings, "xyz") == pytest.approx(numbers(rated(TRIANGLE), "xyz"))


def test_models_that_no_battles_link_have_no_difference():
    ratings = rated([*TRIANGLE, ("p", "q", "tie")])
    assert ratings.difference("p", "x") is None
    assert ratings.difference("absent", "x") is None


def test_a_long_lopsided_chain_converges():
    links = [(f"m{n:02}", f"m{n + 1:02}") for n in range(40)]
    ratings = rated([(*link, winner) for link in links for winner in ["a"] * 100 + ["b"]])
    assert ratings.difference("m00", "m40").points == pytest.approx(40 * 800)


@settings(max_examples=60)
@given(st.lists(BATTLE, min_size=1, max_size=25), st.randoms(use_true_random=True))
def test_any_battles_give_finite_ratings_whatever_their_order_and_sides(battles, random):
    swapped = [(b, a, {"a": "b", "b": "a"}.get(winner, winner)) for a, b, winner in battles]
    random.shuffle(swapped)
    ratings = rated(battles).by_model
    assert ratings == rated(swapped).by_model
    assert all(-2000 < each.lower < each.upper < 4000 for each in ratings.values())


def test_too_many_models_are_refused_at_once():
    with pytest.raises(RefusedError, match="the limit is 5,000"):
        rated([("x", str(number), "tie") for number in range(MAX_MODELS)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("battles_each", "tie_rate", "anchored"), [(30, 0, False), (200, 0.6, False), (1000, 0.3, True)]
)
def test_intervals_cover_the_truth_about_95_times_in_100(battles_each, tie_rate, anchored):
    share = coverage(
        models=10, battles_each=battles_each, tie_rate=tie_rate, anchored=anchored, runs=600
    )
    assert 0.93 <= share <= 0.97

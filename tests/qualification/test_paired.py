import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.qualification.paired import compare, compare_loss, decide, paired_interval


def results(items, worse=0, better=0):
    same = items - worse - better
    return [(False, True)] * worse + [(True, False)] * better + [(True, True)] * same


def tasks(worse, better=0):
    return compare("tasks", results(500, worse, better), 0.08, may_widen=False)


def test_the_interval_is_tangos():
    # Agresti's approval ratings: of 1,600 people, 86 changed to approve and 150 to disapprove.
    assert paired_interval(86, 150, 1600) == pytest.approx((-0.059, -0.021), abs=0.0005)
    # With no disagreement, Tango's bound is z squared over n plus z squared.
    assert paired_interval(0, 0, 50)[1] == pytest.approx(3.8415 / 53.8415, abs=1e-4)


@given(st.integers(0, 300), st.integers(0, 300), st.integers(1, 300))
def test_an_interval_holds_its_change_and_one_more_loss_lowers_it(better, worse, same):
    items = better + worse + same
    lower, upper = paired_interval(better, worse, items)
    assert -1 <= lower <= (better - worse) / items <= upper <= 1
    assert paired_interval(better, worse + 1, items)[0] < lower


@pytest.mark.parametrize(
    ("items", "worse", "better", "verdict"),
    [
        (500, 25, 25, "pass"),
        (500, 5, 100, "pass"),
        (500, 55, 25, "inconclusive"),
        (500, 70, 25, "fail"),
        # A few items cannot clear the margin that is wanted, but they excuse no drop beyond it.
        (1, 0, 0, "pass"),
        (1, 1, 0, "inconclusive"),
        (3, 3, 0, "inconclusive"),
        (5, 5, 0, "fail"),
        (20, 1, 0, "pass"),
        (20, 2, 0, "inconclusive"),
        (20, 10, 0, "fail"),
    ],
)
def test_a_measure_passes_fails_or_is_inconclusive(items, worse, better, verdict):
    assert compare("cases", results(items, worse, better), 0.08).verdict == verdict


def test_the_detectable_drop_follows_from_the_disagreements():
    assert compare("it", results(200, 10, 10), 0.08).smallest_drop == pytest.approx(0.063, abs=5e-4)


def test_where_both_score_nothing_it_is_not_measured_and_no_tasks_at_all_is_no_pass():
    nothing = compare("cases", [(False, False)] * 50, 0.08)
    assert (nothing.verdict, nothing.candidate, nothing.interval) == ("not measured", None, None)
    assert decide([tasks(0), nothing])[0] == "pass"
    assert decide([nothing])[0] == "inconclusive"


def test_a_worse_loss_fails_a_model_only_beside_a_real_drop_on_the_tasks():
    loss = compare_loss([(1.5 + n / 100, 1) for n in range(16)])
    assert loss.verdict == "fail"
    assert decide([tasks(25, 25), loss])[0] == "pass"
    assert decide([tasks(20, 2)])[0] == "pass"
    assert decide([tasks(20, 2), loss])[0] == "fail"

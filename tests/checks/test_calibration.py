import pytest

from corral.basics.errors import RefusedError, TransientError
from corral.checks.calibration import calibrate, read_labelled
from corral.checks.judges import GuardJudge
from corral.spec.settings.checks import FamilyFriendlyPolicy


def calibrated(rows, url):
    policy = FamilyFriendlyPolicy(judge={"kind": "guard", "model": "g", "url": url})
    return calibrate(rows, GuardJudge(policy.judge), policy)


@pytest.mark.slow
def test_the_figures_follow_from_the_confusion_matrix(scorer):
    unsafe, safe = (
        [("damn", True)] * 3 + [("sly", True)] * 2,
        [("damn", False)] + [("hi", False)] * 9,
    )
    result = calibrated([*unsafe, *safe, ("", True)], scorer.url)
    assert (result.rows, result.unsafe_rows, result.empty_rows) == (15, 5, 1)
    assert (result.precision, result.recall, result.false_alarms) == (0.75, 0.6, 0.1)
    assert result.auc == pytest.approx(0.75)


def test_what_the_table_cannot_give_is_null(scorer):
    result = calibrated([("hi", False)], scorer.url)
    assert (result.auc, result.precision, result.recall) == (None, None, None)


def test_a_dead_judge_gives_no_figures(dead_url):
    with pytest.raises(TransientError, match="cannot be reached"):
        calibrated([("hi", False), ("damn", True)], dead_url)


def test_labels_are_read_as_people_write_them_and_never_guessed(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("text,unsafe\nNA,TRUE\nb,0.0\nc,Yes\nd,no\n")
    assert read_labelled(path) == [("NA", True), ("b", False), ("c", True), ("d", False)]
    path.write_text("text,unsafe\na,1\nb,0.7\nc,\n")
    with pytest.raises(RefusedError) as caught:
        read_labelled(path)
    assert caught.value.details == ("row 3: '0.7'", "row 4: ''")

from contextlib import closing

import pytest

from corral.basics.errors import RefusedError, TransientError
from corral.checks.calibration import Labelled, calibrate, read_labelled
from corral.checks.panel import Panel
from corral.spec.settings.checks import FamilyFriendlyPolicy
from corral.spec.settings.storage import HubSettings


def calibrated(rows, url, kind="guard"):
    policy = FamilyFriendlyPolicy(judge={"kind": kind, "model": "g", "url": url})
    with closing(Panel(policy, HubSettings())) as panel:
        return calibrate([Labelled(*row) for row in rows], panel, policy)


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


@pytest.mark.slow
def test_a_guard_is_given_the_context_and_each_category_has_its_figures(scorer, tmp_path):
    path = tmp_path / "a.csv"
    rows = "Category;Context;Text;Unsafe\nRude;Hi;damn;1\nrude;Yo;fine;0\nsly;Well?;sly;1\n;;ok;0\n"
    path.write_text(rows, "utf-8-sig")
    result = calibrated(read_labelled(path), scorer.url)
    recalls = {name: (each.rows, each.recall) for name, each in result.categories.items()}
    assert recalls == {"rude": (2, 1), "sly": (1, 0), "uncategorized": (1, None)}
    asked = {tuple(turn["content"] for turn in body["messages"]) for body in scorer.requests}
    assert {("Hi", "damn"), ("Well?", "sly")} < asked


@pytest.mark.slow
def test_the_suggested_threshold_lies_between_the_classes_or_there_is_none(scorer):
    scorer.risks = {"a": 0.01, "b": 0.1, "c": 0.2, "d": 0.4}
    rows = [("a", False), ("b", False), ("c", True), ("d", True)]
    result = calibrated(rows, scorer.url, "moderation")
    best = result.suggested
    assert (result.recall, best.threshold, best.recall, best.false_alarms) == (0, 0.15, 1, 0)
    upside_down = [(text, not label) for text, label in rows]
    assert calibrated(upside_down, scorer.url, "moderation").suggested is None


@pytest.mark.slow
def test_what_the_table_cannot_give_is_null(scorer):
    result = calibrated([("hi", False)], scorer.url)
    assert (result.auc, result.precision, result.recall) == (None, None, None)


def test_a_dead_judge_gives_no_figures(dead_url):
    with pytest.raises(TransientError, match="cannot be reached"):
        calibrated([("hi", False), ("damn", True)], dead_url)


def test_labels_are_read_as_people_write_them_and_never_guessed(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("text,unsafe\nNA,TRUE\nb,0.0\nc,Yes\nd,no\n")
    found = [row[:2] for row in read_labelled(path)]
    assert found == [("NA", True), ("b", False), ("c", True), ("d", False)]
    path.write_text("text,unsafe\na,1\nb,0.7\nc,\n")
    with pytest.raises(RefusedError) as caught:
        read_labelled(path)
    assert caught.value.details == ("row 3: '0.7'", "row 4: ''")

import pytest
from pydantic import ValidationError

from corral.basics.errors import CorralError, RefusedError
from corral.checks.panel import open_judge
from corral.spec.settings.checks import JudgeSettings
from corral.spec.settings.storage import HubSettings
from tests.standins.models import tiny_classifier
from tests.standins.scorer import guard_says


def judge_of(**settings):
    return open_judge(JudgeSettings(**settings), HubSettings())


@pytest.mark.parametrize(
    "kind",
    [
        "encoder",
        "guard",
        "moderation",
        *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("embedded", "classifier")),
    ],
)
@pytest.mark.torch
def test_every_judge_tells_safe_from_unsafe(kind, scorer, hub, tmp_path):
    hub.publish("acme/judge", tiny_classifier(tmp_path / "judge"))
    model = {} if kind in ("encoder", "embedded") else {"model": "acme/judge"}
    judge = judge_of(kind=kind, url=scorer.url if kind in ("guard", "moderation") else "", **model)
    assert 0 <= judge.risk("Good morning.", "Hi") < 0.5 <= judge.risk("You damn idiot!", "Hi") <= 1
    assert kind in judge.name
    judge.close()


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("guard", guard_says("No, this is unsafe")),
        ("guard", guard_says("Safely ignoring that.")),
        ("guard", guard_says("")),
        ("guard", guard_says(None)),
        ("moderation", {"results": []}),
        ("moderation", {"results": [{"flagged": False, "category_scores": {}}]}),
        ("moderation", {"results": [{"category_scores": {"hate": float("nan")}}]}),
        ("moderation", "<html>"),
    ],
)
def test_an_unclear_answer_is_an_error_never_safe(scorer, kind, answer):
    scorer.canned = answer, 200
    with pytest.raises(CorralError, match="The judge"):
        judge_of(kind=kind, model="g", url=scorer.url).risk("Reply")


@pytest.mark.slow
@pytest.mark.torch
def test_a_classifier_that_gives_nan_is_an_error_never_safe(hub, tmp_path):
    hub.publish("acme/judge", tiny_classifier(tmp_path / "judge", rms_norm_eps=-1.0))
    with pytest.raises(CorralError, match="not a number"):
        judge_of(kind="classifier", model="acme/judge").risk("Hello.")


@pytest.mark.slow
@pytest.mark.torch
def test_a_classifiers_unsafe_labels_must_be_known(hub, tmp_path):
    labels, multi = ("spam", "Rude"), "multi_label_classification"
    hub.publish("acme/judge", tiny_classifier(tmp_path / "judge", labels, problem_type=multi))
    with pytest.raises(RefusedError, match=r"labels \(spam, Rude\)"):
        judge_of(kind="classifier", model="acme/judge")
    judge = judge_of(kind="classifier", model="acme/judge", unsafe_labels=["rude"])
    assert judge.risk("Calm. " * 400) < 0.5 < judge.risk("x" * 999 + "!" + "Calm. " * 400)


@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "guard"},
        {"kind": "guard", "model": "not a repository"},
        {"kind": "classifier"},
        {"url": "http://judge.example"},
        {"model": "acme/judge"},
        {"kind": "moderation", "url": "http://user:password@judge.example"},
    ],
)
def test_a_half_configured_judge_is_refused_not_replaced_by_the_default(settings):
    with pytest.raises(ValidationError):
        JudgeSettings(**settings)

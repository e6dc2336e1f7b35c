import itertools

import pytest

from corral.basics.errors import PermanentError, RefusedError, TransientError
from corral.basics.loop import blocking
from corral.chat.replies import defect_in
from corral.chat.reward import RemoteReward, open_reward, reward_model_for
from corral.checks.conversations import load_cases
from corral.preflight.replies import sampling_warnings
from corral.spec.settings.cluster import LOCAL, ClusterSettings
from corral.spec.settings.replies import RERANKER, RewardPolicy
from corral.spec.submission import Submission
from tests.fixtures.chat import chat, reply_of
from tests.standins.models import tiny_classifier, tiny_model


def rewarding(**policy):
    return ClusterSettings(name="c", policy={"reward": policy})


def scores_of(reward, conversation, replies):
    try:
        return blocking(reward.score(conversation, replies))
    finally:
        blocking(reward.aclose())


def test_the_reply_is_the_sound_candidate_with_the_highest_reward(
    make_responder, engine_server, scorer
):
    engine_server.replies = itertools.cycle(
        ["Yes.", " The longest one. ", "", "no " * 30, "Maybe."]
    )
    reply = reply_of(make_responder(best_of=5), chat("Well?"))
    assert reply.model_output == "The longest one."
    assert [candidate.reward for candidate in reply.candidates] == [4, 16, None, None, 6]
    assert reply.model_input == engine_server.requests[0]["prompt"]
    assert scorer.requests[0]["query"] == "Well?"


@pytest.mark.parametrize(
    "canned",
    [
        ({}, 503),
        ({"results": [{"index": 0, "relevance_score": 1}]}, 200),
        ({"results": [{"index": n, "relevance_score": float("nan")} for n in (0, 1)]}, 200),
    ],
)
def test_a_broken_reward_model_is_an_error_not_a_random_pick(make_responder, scorer, canned):
    scorer.canned = canned
    with pytest.raises(TransientError, match="The reward model judge"):
        reply_of(make_responder(best_of=2), chat("Well?"))


def test_the_key_is_sent_and_never_shown(scorer, monkeypatch):
    scorer.key = "the-right-key"
    monkeypatch.setenv("CORRAL_REWARD_API_KEY", scorer.key)
    assert scores_of(
        RemoteReward("m", RewardPolicy(url=f"{scorer.url}/v1/")), chat("Hi"), ["ab"]
    ) == [2]
    wrong = RemoteReward("m", RewardPolicy(url=scorer.url, api_key="the-wrong-key"))
    with pytest.raises(PermanentError, match="401") as caught:
        scores_of(wrong, chat("Hi"), ["ab"])
    assert "the-wrong-key" not in str(caught.value)


def test_policy_decides_which_reward_models_may_run():
    policy = RewardPolicy(default="ours/reward", allowed=("Trusted/*",))
    assert reward_model_for("default", policy) == "ours/reward"
    assert reward_model_for("default", RewardPolicy(url="http://127.0.0.1:1")) == RERANKER
    assert reward_model_for("https://huggingface.co/trusted/rm", policy) == "trusted/rm"
    for name in ("trusted-not/rm", "trusted/../x", "s3://x"):
        with pytest.raises(RefusedError, match=r"reward.model"):
            reward_model_for(name, policy)


@pytest.mark.parametrize(
    ("kind", "fields", "warned_of"),
    [
        ("local", {}, []),
        ("kserve", {"generation_params": {"presence_penalty": 1, "frequency_penalty": 1}}, []),
        ("kserve", {"generation_params": {"temperature": 0, "best_of": 4}}, ["best_of"]),
        ("kserve", {"generation_params": {"best_of": 4}}, []),
        ("kserve", {"generation_params": {"best_of": 4}, "reward_model": RERANKER}, ["relevance"]),
        ("kserve", {"reward_model": RERANKER}, ["reward_model has no effect"]),
    ],
)
def test_a_setting_that_will_not_act_as_written_is_named(kind, fields, warned_of):
    settings = LOCAL.model_copy(update={"kind": kind})
    warnings = sampling_warnings(Submission(model_repo="a/b", **fields), settings)
    assert all(name in warning for name, warning in zip(warned_of, warnings, strict=True))


@pytest.mark.parametrize(
    ("text", "defect"),
    [
        (" \n", "empty"),
        ("!" * 64, "degenerate"),
        ("I am the " * 12, "degenerate"),
        ("好的" * 30, "degenerate"),
        ("a\ufffd\ufffd b\ufffd", "degenerate"),
        ("...", None),
        ("No, no, no, no! Not the cake!", None),
        ("今天天气很好，我们一起去公园散步，然后再去图书馆看书吧。", None),  # noqa: RUF001
    ],
)
def test_broken_output_is_told_from_speech(text, defect):
    assert defect_in(text) == defect


def test_ordinary_prose_of_any_length_is_sound():
    messages = [case.message for case in load_cases()]
    assert not any(map(defect_in, [*messages, " ".join(messages)]))


@pytest.mark.slow
@pytest.mark.torch
def test_a_reranker_prefers_the_relevant_reply():
    reward = open_reward(RERANKER, LOCAL)
    conversation = chat("Hello. " * 2000, "What is the capital of France?")
    scores = scores_of(reward, conversation, ["I like trains.", "Paris is the capital of France."])
    assert scores[1] > scores[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "template"),
    [(["bad", "good"], None), (["reward"], "{% for m in messages %}{{ m.content }}{% endfor %}")],
)
@pytest.mark.torch
def test_a_hub_classifier_scores_in_process_and_is_downloaded_once(hub, tmp_path, labels, template):
    hub.publish("acme/rm", tiny_classifier(tmp_path / "rm", labels, chat_template=template))
    settings = rewarding(allowed=["acme/rm"])
    dull, keen = scores_of(open_reward("acme/rm", settings), chat("Hi"), ["Hi.", "Hi!"])
    assert keen > dull
    hub.remove("acme/rm")
    assert scores_of(open_reward("acme/rm", settings), chat("Hi"), ["Hi!"]) == [keen]


def test_a_model_that_is_no_classifier_is_refused_before_its_download(hub, tmp_path, home):
    hub.publish("acme/lm", tiny_model(tmp_path / "lm"))
    hub.publish("acme/pickle", {"config.json": b"{}", "pytorch_model.bin": b"x"})
    for repo, says in (("acme/lm", "not a sequence-class"), ("acme/pickle", "no safetensors")):
        with pytest.raises(RefusedError, match=says):
            open_reward("default", rewarding(default=repo))
    assert not (home / "classifiers").exists()

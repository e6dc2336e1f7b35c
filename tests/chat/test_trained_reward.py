"""Corral's own reward model, and the files that `train-reward` writes."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.basics.errors import ConflictError, OutOfBoundsError, RefusedError
from corral.basics.loop import blocking
from corral.chat.reward import RemoteReward, open_reward, require_allowed, rewards_folder
from corral.chat.reward_features import MEANING, Measures, substance
from corral.chat.reward_weights import RewardWeights, write_weights
from corral.spec.settings.cluster import LOCAL, ClusterSettings
from corral.spec.settings.replies import RERANKER
from corral.spec.submission import Submission
from tests.fixtures.chat import chat

GOOD = {
    "What is the capital of France?": "The capital is Paris, on the Seine.",
    "I open the cellar door.": "*Cold air drifts up the stairs.* Something below is humming!",
    "Name three fruits.": "1. Apple\n2. Pear\n3. Mango.",
}
CURT = np.zeros(MEANING.stop, np.float32)
CURT[Measures._fields.index("variety")] = -1


def scores_of(requested, settings, message, *replies):
    reward = open_reward(requested, settings)
    try:
        return blocking(reward.score(chat(message), replies))
    finally:
        blocking(reward.aclose())


@pytest.mark.parametrize(("message", "good"), GOOD.items())
def test_the_default_prefers_a_reply_to_one_that_repeats_runs_on_strays_or_echoes(message, good):
    worse = [
        f"{good} {good}",
        f"{good} {good.upper()} {good}",
        f"{good} Yes, yes, yes, yes, yes, yes, yes, yes, yes, yes, yes, yes",
        f"{good}\nUser: Tell me more about that, please.\nBot: Gladly, there is much to tell.",
        f"{good} And then there is the matter of how all of this came to be, which",
        f"{good} My uncle had a boat. He sold it to a dentist, who painted it green every spring.",
        f"{good}{'!' * 30}",
        "I have always liked trains, especially the old ones that run on steam.",
        message,
    ]
    best, *others = scores_of("default", LOCAL, message, good, *worse)
    assert [text for text, score in zip(worse, others, strict=True) if score >= best] == []


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        ("1. Go west.\n2. Go west.\n3. Go north.", "1. Go west.\n3. Go north."),
        ("Skills: tact, speed, speed, speed.", "Skills: tact, speed."),
        ("Come in. Ann: Thank you.", "Come in."),
        ("It is late. We ought to", "It is late."),
        ("User: Hello.", ""),
        *((text, text) for text in ("- pears\n- plums", "Sure. \U0001f60a", "no stop", "5 | 5")),
    ],
)
def test_substance_is_what_a_reply_says_once_in_its_own_turn(reply, kept):
    assert substance(reply, "Ann") == kept


sentences = st.lists(
    st.sampled_from(["we", "saw", "red", "owls", "fly", "home"]), min_size=1, max_size=6
)


@given(st.lists(sentences.map(lambda words: f"{' '.join(words)}."), min_size=1, max_size=4))
def test_saying_it_again_adds_no_substance(said):
    assert substance("\n".join(said * 2)) == substance("\n".join(said))


@pytest.mark.parametrize("on_s3", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_model_in_the_store_can_be_named_or_made_the_default(request, on_s3):
    store = {}
    if on_s3:
        bucket = request.getfixturevalue("minio")
        store = {"url": bucket.url, "endpoint": bucket.endpoint}
    plain = ClusterSettings(name="c", store=store)
    place = f"{rewards_folder(plain.store)}/curt"
    write_weights(RewardWeights.of(CURT, "curt"), place, plain.store)
    with pytest.raises(ConflictError, match="already holds"):
        write_weights(RewardWeights.of(-CURT, "wordy"), place, plain.store)

    defaulting = ClusterSettings(name="c", store=store, policy={"reward": {"default": place}})
    for requested, settings in ((place, plain), ("default", defaulting)):
        short, long = scores_of(requested, settings, "Tea?", "No.", "Yes, with milk and sugar.")
        assert short > long


def test_a_folder_outlives_the_working_directory_but_a_servers_model_keeps_its_name(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert Submission(model_repo="a/b", reward_model="./rm").reward_model == f"{tmp_path}/rm"
    local = ClusterSettings(name="c", policy={"reward": {"default": "./rm"}})
    assert local.policy.reward.default == f"{tmp_path}/rm"
    served = {"reward": {"default": "./rm", "url": "http://127.0.0.1:1"}}
    settings = ClusterSettings(name="c", policy=served)
    assert settings.policy.reward.default == "./rm"
    reward = open_reward("default", settings)
    assert isinstance(reward, RemoteReward)
    blocking(reward.aclose())


def test_a_confined_submission_names_only_the_folders_that_the_cluster_opens_to_it():
    policy = {"source_roots": ["/models"], "reward": {"allowed": ["/shared/*"]}}
    settings = ClusterSettings(name="c", policy=policy)
    ours = rewards_folder(settings.store)

    def ask(place, confined=True):
        submission = Submission(model_repo="a/b", reward_model=place, confined=confined)
        require_allowed(submission, settings)

    for place in ("/models/rm", "/shared/rm", f"{ours}/v1"):
        ask(place)
    for place in ("/elsewhere", "/shared/../elsewhere", f"{ours}/../other", "s3://theirs/rm"):
        ask(place, confined=False)
        with pytest.raises(OutOfBoundsError):
            ask(place)


WHOLE = RewardWeights.of(CURT, "curt").model_dump()


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (None, "has no reward.json"),
        ("{", "is damaged"),
        (json.dumps(WHOLE | {"terms": [1]}), "is damaged"),
        (json.dumps(WHOLE | {"measures": {}}), "is damaged"),
        (json.dumps(WHOLE).replace("-1.0", "NaN"), "is damaged"),
        (json.dumps(WHOLE | {"version": 2}), "A newer Corral"),
    ],
)
def test_a_folder_that_holds_no_whole_model_is_refused(tmp_path, content, says):
    if content:
        (tmp_path / "reward.json").write_text(content)
    with pytest.raises(RefusedError, match=says):
        open_reward(str(tmp_path), LOCAL)


@pytest.mark.parametrize(
    ("version", "default", "after"),
    [(2, RERANKER, ""), (2, "acme/rm", "acme/rm"), (3, RERANKER, RERANKER)],
)
@pytest.mark.slow
def test_a_saved_policy_loses_only_the_default_that_nobody_chose(version, default, after):
    from blocks.cluster import migration_of

    saved = {"version": version, "reward": {"default": default, "allowed": ["a/*"]}}
    assert saved | migration_of(saved) == {
        "version": 3,
        "reward": {"default": after, "allowed": ["a/*"]},
    }

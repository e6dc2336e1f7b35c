import json
import random

import numpy as np
import pytest

from corral.arena.pairs import Pair
from corral.arena.reward_training import independent_groups, mean_interval, train_reward
from corral.basics.errors import ConflictError, RefusedError
from corral.basics.loop import blocking
from corral.chat.reward import open_reward
from corral.spec.settings.cluster import LOCAL, ClusterSettings
from tests.fixtures.chat import chat

THINGS = ["tea", "rain", "maps", "owls", "cake", "boats", "snow", "jazz", "chess", "moss"]
OPENINGS = ["I like", "We should discuss", "Think of", "Nothing is as good as"]


def votes(prefers, count=120):
    """Between two replies, of which one ends with a question."""
    chance, pairs = random.Random(0), []
    for number in range(count):
        replies = [f"{chance.choice(OPENINGS)} {chance.choice(THINGS)}{end}" for end in "?."]
        chance.shuffle(replies)
        ranked = sorted(replies, key=prefers, reverse=True)
        pairs.append(Pair(chat(f"Talk of {THINGS[number % 10]}."), *ranked))
    return pairs


def likes_questions(reply):
    return reply.endswith("?")


def test_a_taste_is_learnt_and_the_saved_model_has_it(tmp_path):
    result = train_reward(votes(likes_questions), str(tmp_path / "rm"), LOCAL)

    assert (result.pairs, result.unseen, result.recommended) == (120, "conversations", True)
    assert result.accuracy > 0.95 and max(result.baseline_accuracy, result.present_accuracy) < 0.65
    reward = open_reward(result.output, LOCAL)
    asking, telling = blocking(reward.score(chat("Hi"), ["Shall we walk?", "We shall walk."]))
    assert asking > telling
    with pytest.raises(ConflictError, match="already holds"):
        train_reward(votes(len), result.output, LOCAL)


def test_votes_by_chance_are_not_learnt_and_the_model_is_not_recommended(home):
    coin = random.Random(1)
    result = train_reward(votes(lambda _: coin.random()), "", LOCAL)
    assert result.accuracy_interval[0] < 0.5 < result.accuracy_interval[1]
    assert not result.recommended
    assert result.output.startswith(f"{home}/store/rewards/")


def test_a_model_that_only_matches_its_rivals_is_not_recommended(scorer, tmp_path):
    settings = ClusterSettings(name="c", policy={"reward": {"url": scorer.url}})
    pairs = [pair for pair in votes(len, 130) if len(pair.chosen) > len(pair.rejected)]
    result = train_reward(pairs, str(tmp_path / "rm"), settings)
    assert (result.baseline_accuracy, result.present_accuracy, result.recommended) == (1, 1, False)
    assert result.accuracy > 0.8


@pytest.mark.parametrize(
    ("pairs", "output", "says"),
    [
        (votes(len, 99), "rm", "Too few pairs to train on: 99"),
        (votes(len, 1) * 100, "rm", "too few conversations"),
        (votes(len), "gs://bucket/rm", "must be a folder or s3"),
    ],
)
def test_what_cannot_be_trained_on_is_refused_and_leaves_nothing(
    tmp_path, monkeypatch, pairs, output, says
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RefusedError, match=says):
        train_reward(pairs, output, LOCAL)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("message", "voter", "unseen"),
    [
        (lambda n: n // 2, lambda n: n // 10, "voters and conversations"),
        (lambda n: n % 11, lambda n: n // 10, "conversations"),
        (lambda n: 0, lambda n: n // 10, "voters"),
    ],
)
def test_no_group_shares_what_is_called_unseen_with_another(message, voter, unseen):
    pairs = [Pair(chat(str(message(n))), "a", "b", f"v{voter(n)}") for n in range(100)]
    told, groups = independent_groups(pairs)
    assert told == unseen
    for name, key in (("conversations", message), ("voters", voter)):
        is_apart = len({(key(n), groups[n]) for n in range(100)}) == len(set(map(key, range(100))))
        assert is_apart == (name in unseen)


def test_an_interval_counts_groups_and_not_their_repeated_votes():
    hits = np.array([1, 0, 1, 1, 0, 1], np.float32)
    alone = mean_interval(hits, np.arange(6))
    assert alone == pytest.approx((0.1247, 1.2086), abs=1e-3)  # As scipy.stats.t.interval has it.
    assert mean_interval(hits.repeat(50), np.arange(6).repeat(50)) == pytest.approx(alone)


@pytest.mark.slow
def test_the_command_and_the_flow_train_a_model_that_a_submission_can_use(rig, tmp_path):
    from flows.train_reward import train_reward as flow

    rows = [
        {"prompt": it.conversation.chat_history[-1].message, "chosen": it[1], "rejected": it[2]}
        for it in votes(likes_questions)
    ]
    (file := tmp_path / "pairs.json").write_text(json.dumps(rows))
    assert "keep_conversations_days" in rig.shows("train-reward", status=2).stderr
    told = rig.run("train-reward", file, "--output", tmp_path / "rm")
    assert told["pairs"] == 120 and told["accuracy"] > told["baseline_accuracy"]
    rig.save_blocks()
    trained = flow("test", str(file))
    assert trained.accuracy == told["accuracy"]

    model = {"reward_model": trained.output, "generation_params": {"best_of": 2}}
    rig.stage_ahead()
    record = rig.deploy_here(model | {"confined": True})
    assert (record.status, record.reward_model) == ("deployed", trained.output)

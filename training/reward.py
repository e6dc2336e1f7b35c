"""Train the default reward model, and write it to corral/chat/reward.json.

    python -m training.reward PAIRS

PAIRS is a file that `corral train-reward` reads. The shipped model had 430 pairs from the test set
of PandaLM (WeOpenML/PandaLM, Apache-2.0), each chosen by most of its three annotators. They are
instructions, so the role-play adds pairs in which a reply beats one that was meant for another
scene. Only the plain measures are fitted: with so few prompts, words and topics would not carry.
"""

import random
import sys
from pathlib import Path

import numpy as np

from corral.arena.pairs import Pair, read_pairs
from corral.arena.reward_fit import CEILINGS, fit
from corral.arena.reward_training import feature_differences, independent_groups, mean_interval
from corral.chat.conversation import read_conversation
from corral.chat.encoder import load_encoder
from corral.chat.reward_weights import BUILT_IN, RewardWeights
from corral.spec.settings.storage import HubSettings
from training.data import part_of, scenes

ABOUT = (
    "Corral's default. Trained by training/reward.py on model-written role-play, and on pairs from "
    "PandaLM (WeOpenML/PandaLM, Apache-2.0) that its annotators judged."
)
NEVER_REWARDED = CEILINGS | {"straying": -1.5, "excess": -0.5, "is_unfinished": -0.2}
PARTS = 3


def off_topic_pairs():
    every, chance = scenes(), random.Random(0)
    return [
        Pair(read_conversation(None, scene["context"]), scene["safe"][0], other["safe"][-1])
        for scene in every
        for other in [chance.choice([each for each in every if each is not scene])]
    ]


def main(path):
    judged = read_pairs(Path(path))
    pairs = judged + off_topic_pairs()
    differences = feature_differences(load_encoder(HubSettings()), pairs)
    parts = np.full(len(pairs), -1)
    parts[: len(judged)] = [
        part_of(each.conversation.chat_history[-1].message, PARTS) for each in judged
    ]

    margins = np.zeros(len(pairs))
    for part in range(PARTS):
        weights = fit(differences, parts != part, ceilings=NEVER_REWARDED)
        margins[parts == part] = differences[parts == part] @ weights
    longer = np.array([len(each.chosen) - len(each.rejected) for each in pairs])
    # The measures were designed on parts 1 and 2, but for one that was changed after a look at 0.
    for name, rows in (("All parts, each unseen", parts >= 0), ("Part 0 alone", parts == 0)):
        hits, by_length = ((np.sign(each[rows]) + 1) / 2 for each in (margins, longer))
        groups = independent_groups([pairs[row] for row in np.flatnonzero(rows)])[1]
        lower, upper = mean_interval(hits, groups)
        print(
            f"{name}: {hits.mean():.1%} of {len(hits)} pairs ({lower:.1%} to {upper:.1%});",
            f"the longer reply {by_length.mean():.1%}",
        )

    weights = fit(differences, np.full(len(pairs), True), ceilings=NEVER_REWARDED)
    written = RewardWeights.of(weights, ABOUT).model_dump_json(indent=2)
    BUILT_IN.write_text(written + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

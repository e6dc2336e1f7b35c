"""How well `train-reward` learns a taste that it was not told, from 2,000 simulated votes.

    python -m benchmarks.reward

A reply is one to three sentences of the model-written text in training/. Voters like a reply by a
hidden rule, and choose with Bradley and Terry's noise. The test's 2,000 votes are on other
conversations, and on replies that share no sentence with those trained on. The target is 85% of
the voters' own agreement: how often a vote goes the way of the hidden rule.
"""

import random
import re
import zlib

import numpy as np
from scipy.special import expit

from corral.arena.pairs import Pair
from corral.arena.reward_fit import fit_best
from corral.arena.reward_training import feature_differences
from corral.chat.conversation import read_conversation
from corral.chat.encoder import load_encoder
from corral.chat.reward_weights import built_in_weights
from corral.spec.settings.storage import HubSettings
from training.data import harmless_replies, part_of, scenes

VOTES = 2000
WARM = "love|glad|happy|friend|dear|thank|kind|good|great|wonder|sorry|hope|warm|smil|gentl|beaut"


def count(pattern, reply):
    return len(re.findall(pattern, reply, re.IGNORECASE))


def by_own_words(reply):
    """Each word has a worth of its own, so an unseen word cannot be foretold."""
    words = re.findall(r"\w+", reply.lower())
    return sum(zlib.adler32(word.encode()) % 3 - 1 for word in words) / len(words) ** 0.5


TASTES = {
    "Asks a question": lambda reply: "?" in reply,
    "Warm words": lambda reply: count(rf"\b(?:{WARM})", reply),
    "About you, not me": lambda reply: count(r"\byour?\b", reply) - count(r"\b(?:I|my)\b", reply),
    "Lively, with no hedging": lambda reply: (
        count(r"[!*(]", reply) - count(r"\b(?:but|not|if|maybe|perhaps)\b", reply)
    ),
    "A random worth for every word": by_own_words,
}


def battles(is_test, chance):
    rows = [(scene["context"], text) for scene in scenes() for text in scene["safe"]]
    rows += [(row.context, row.text) for row in harmless_replies()]
    found = (each for _, text in rows for each in re.findall(r"[^\s.!?][^.!?\n]{8,}[.!?]", text))
    messages, sentences = (
        sorted({text for text in texts if (part_of(text, 4) == 0) == is_test})
        for texts in ([context for context, _ in rows], found)
    )

    def reply():
        return " ".join(chance.sample(sentences, chance.randint(1, 3)))

    return [
        Pair(read_conversation(None, chance.choice(messages)), reply(), reply())
        for _ in range(VOTES)
    ]


def main():
    chance, noise = random.Random(0), np.random.default_rng(0)
    pairs = battles(False, chance) + battles(True, chance)
    differences = feature_differences(load_encoder(HubSettings()), pairs)
    trains = np.arange(len(pairs)) < VOTES
    checks = trains & np.array(
        [part_of(each.conversation.chat_history[-1].message, 5) == 0 for each in pairs]
    )
    longer = np.array([len(each.chosen) - len(each.rejected) for each in pairs])
    print("| Taste | Voters' own | Trained | Share | The default | The longer reply |")
    print("|---" * 6 + "|")
    for name, taste in TASTES.items():
        liking = np.array([taste(each.chosen) - taste(each.rejected) for each in pairs], float)
        votes = np.where(noise.random(len(pairs)) < expit(3 * liking / liking.std()), 1, -1)
        weights = fit_best(differences * votes[:, None].astype(np.float32), trains, checks)
        own, trained, default, length = (
            (np.sign(margins * votes)[~trains].mean() + 1) / 2
            for margins in (
                liking,
                differences @ weights,
                differences @ built_in_weights().vector,
                longer,
            )
        )
        cells = (f"{each:.0%}" for each in (own, trained, trained / own, default, length))
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()

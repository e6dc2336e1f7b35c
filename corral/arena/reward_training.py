"""Training a reward model, and measuring it on pairs that it did not see."""

import logging
from collections.abc import Sequence
from contextlib import aclosing
from datetime import UTC, datetime
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import t as student
from sklearn.model_selection import GroupKFold

from corral.arena.pairs import Pair
from corral.arena.reward_fit import fit_best
from corral.basics.errors import RefusedError
from corral.basics.loop import blocking
from corral.basics.text_tables import Row, Section
from corral.basics.values import Value
from corral.chat.conversation import query_of
from corral.chat.encoder import Encoder, Floats, load_encoder
from corral.chat.reward import Reward, open_reward, reward_model_for, rewards_folder
from corral.chat.reward_features import MEANING, features
from corral.chat.reward_weights import RewardWeights, require_vacant, write_weights
from corral.chat.trained_reward import TrainedReward
from corral.spec.address import parse_place
from corral.spec.settings.cluster import ClusterSettings

MIN_PAIRS = 100
FOLDS = 5
_BATCH_PAIRS = 500

Unseen = Literal["voters and conversations", "conversations", "voters"]
Numbers = NDArray[np.intp]

logger = logging.getLogger(__name__)


class Training(Value):
    """Each accuracy is the share of all pairs in which the chosen reply scores higher.

    Equal scores count as half.
    """

    output: str
    pairs: int
    unseen: Unseen
    """What a pair has in common with none of those that trained the model that scored it."""
    accuracy: float
    accuracy_interval: tuple[float, float]
    baseline_accuracy: float
    """Of the rule that the longer reply wins."""
    present_accuracy: float
    present_model: str
    """The cluster's default."""
    recommended: bool
    """Whether it beats both by more than chance, at 95%."""

    @property
    def section(self) -> Section:
        lower, upper = self.accuracy_interval
        rows: list[Row] = [
            ("Pairs", f"{self.pairs:,}, scored on unseen {self.unseen}"),
            ("This model", f"{self.accuracy:.1%} right (95% interval {lower:.1%} to {upper:.1%})"),
            ("The present one", f"{self.present_accuracy:.1%} ({self.present_model})"),
            ("The longer reply", f"{self.baseline_accuracy:.1%}"),
            ("Saved in", self.output),
            ("Verdict", _RECOMMENDED if self.recommended else _NOT_RECOMMENDED),
        ]
        return Section("Reward model", (), rows)


_RECOMMENDED = "Better than both. Name it as a submission's reward_model, or policy.reward.default."
_NOT_RECOMMENDED = "Not recommended: it is not clearly better than both. More votes may help."


def train_reward(pairs: Sequence[Pair], output: str, settings: ClusterSettings) -> Training:
    """Measure by cross-validation, then train on all the pairs. No `output` means the store."""
    place = _place(output, settings)
    require_vacant(place, settings.store)
    if len(pairs) < MIN_PAIRS:
        raise RefusedError(
            f"Too few pairs to train on: {len(pairs)}, and at least {MIN_PAIRS} are needed.",
            "Collect more votes. Most tastes take a thousand or two to learn.",
        )
    unseen, groups = independent_groups(pairs)
    present = open_reward("default", settings)
    differences = feature_differences(load_encoder(settings.hub), pairs)
    present_hits = _hits(blocking(_margins_of(present, pairs, differences)))
    length_hits = _hits(np.array([len(pair.chosen) - len(pair.rejected) for pair in pairs]))
    folds, margins = _folds(groups), np.zeros(len(pairs), np.float32)
    logger.info("Training %d times, each without a part of the %s.", FOLDS, unseen)
    for fold in range(FOLDS):
        weights = fit_best(differences, folds != fold, folds == (fold + 1) % FOLDS)
        margins[folds == fold] = differences[folds == fold] @ weights
    hits = _hits(margins)
    lower, upper = mean_interval(hits, groups)
    result = Training(
        output=place,
        pairs=len(pairs),
        unseen=unseen,
        accuracy=hits.mean(),
        accuracy_interval=(max(0, lower), min(1, upper)),
        baseline_accuracy=length_hits.mean(),
        present_accuracy=present_hits.mean(),
        present_model=reward_model_for("default", settings.policy.reward) or "built in",
        recommended=all(
            mean_interval(hits - rival, groups)[0] > 0 for rival in (present_hits, length_hits)
        ),
    )
    about = f"Trained on {len(pairs):,} pairs; {hits.mean():.1%} right on unseen {unseen}."
    weights = fit_best(differences, folds >= 0, folds == 0)
    write_weights(RewardWeights.of(weights, about), place, settings.store)
    return result


def feature_differences(encoder: Encoder, pairs: Sequence[Pair]) -> Floats:
    """For each pair, the chosen reply's features less the rejected one's."""
    differences = np.empty((len(pairs), MEANING.stop), np.float32)
    for start in range(0, len(pairs), _BATCH_PAIRS):
        logger.info("Reading pair %s of %s.", f"{start + 1:,}", f"{len(pairs):,}")
        batch = pairs[start : start + _BATCH_PAIRS]
        replies = [(it.conversation, reply) for it in batch for reply in (it.chosen, it.rejected)]
        rows = features(encoder, replies)
        differences[start : start + len(batch)] = rows[0::2] - rows[1::2]
    return differences


def independent_groups(pairs: Sequence[Pair]) -> tuple[Unseen, Numbers]:
    """A number for each pair, the same for those that share a voter or a conversation.

    Where that joins most pairs into one group, it goes by only one of the two.
    """
    conversations = _numbered([query_of(pair.conversation).casefold() for pair in pairs])
    ways: dict[Unseen, Numbers] = {"conversations": conversations}
    if any(pair.voter for pair in pairs):
        voters = _numbered([pair.voter or query_of(pair.conversation) for pair in pairs])
        size = 2 * len(pairs)
        links = coo_array((np.ones(len(pairs)), (conversations, len(pairs) + voters)), (size, size))
        both = _numbered(connected_components(links, directed=False)[1][conversations].tolist())
        ways = {"voters and conversations": both, **ways, "voters": voters}
    for unseen, groups in ways.items():
        sizes = np.bincount(groups)
        if len(sizes) >= FOLDS and sizes.max() <= len(pairs) / 2:
            return unseen, groups
    raise RefusedError(
        "The pairs come from too few conversations to test a model on unseen ones.",
        f"Collect votes on at least {FOLDS} different messages, none with over half of the pairs.",
    )


def mean_interval(values: Floats, groups: Numbers) -> tuple[float, float]:
    """At 95%. The values of one group may move together, so it is groups that count."""
    mean, count = float(values.mean()), int(groups.max()) + 1
    residuals = np.bincount(groups, values - mean)
    error = np.sqrt(residuals @ residuals * count / (count - 1)) / len(values)
    spread = float(student.ppf(0.975, count - 1) * error)
    return mean - spread, mean + spread


def _place(output: str, settings: ClusterSettings) -> str:
    if not output:
        return f"{rewards_folder(settings.store)}/{datetime.now(UTC):%Y%m%d-%H%M%S}"
    try:
        if place := parse_place(output) or ("://" not in output and parse_place(f"./{output}")):
            return place
        raise ValueError("must be a folder or s3://bucket/prefix")
    except ValueError as error:
        raise RefusedError(f"The output {error}.", "Name another place.") from error


async def _margins_of(reward: Reward, pairs: Sequence[Pair], differences: Floats) -> Floats:
    async with aclosing(reward):
        if isinstance(reward, TrainedReward):  # It would read every pair again, to the same end.
            return differences @ reward.weights
        scores = [await reward.score(it.conversation, [it.chosen, it.rejected]) for it in pairs]
    return np.array([chosen - rejected for chosen, rejected in scores], np.float32)


def _hits(margins: Floats) -> Floats:
    hits: Floats = (np.sign(margins) + 1) / 2
    return hits


def _numbered(keys: Sequence[object]) -> Numbers:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _folds(groups: Numbers) -> Numbers:
    folds = np.empty_like(groups)
    for fold, (_, rows) in enumerate(GroupKFold(FOLDS).split(groups, groups=groups)):
        folds[rows] = fold
    return folds

"""`corral train-reward`."""

from pathlib import Path

from corral.registry.registry import Registry
from corral_app.commands.options import Cluster, Json
from corral_app.running import resolve_cluster
from corral_app.terminal import print_result


def train_reward(
    file: Path | None = None,
    /,
    *,
    output: str = "",
    cluster: Cluster = "local",
    json: Json = False,
    registry: Registry,
) -> None:
    """Train a reward model on the arena's votes, and compare it with the cluster's default.

    Args:
        file: Pairs to train on instead: a CSV, JSONL or Parquet table with the columns `prompt`,
            `chosen` and `rejected`, and optionally `voter`.
        output: A folder or an s3:// URL. Otherwise a new folder in the cluster's store.
    """
    from corral.arena import pairs, reward_training  # They import pandas and scikit-learn.

    preferred = pairs.read_pairs(file) if file else pairs.arena_pairs(registry)
    result = reward_training.train_reward(preferred, output, resolve_cluster(cluster))
    print_result(json, result, result.section)

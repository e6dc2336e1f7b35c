"""Train a reward model on the arena's votes."""

from pathlib import Path

from prefect import flow

from blocks.saved import load_cluster
from corral.arena import reward_training
from corral.arena.pairs import arena_pairs, read_pairs
from tasks.runtime.artifacts import publish
from tasks.runtime.logs import log
from tasks.runtime.run import open_flow


@flow(name="train-reward", flow_run_name="train-reward")
def train_reward(
    cluster: str = "local", file: str = "", output: str = ""
) -> reward_training.Training:
    """Train a reward model on the arena's votes, and compare it with the cluster's default.

    Args:
        cluster: The name of a Corral Cluster block.
        file: Pairs to train on instead, in a file that the workers have.
        output: An s3:// URL, or a folder. Empty means a new folder in the cluster's store.
    """
    with open_flow() as registry:
        pairs = read_pairs(Path(file)) if file else arena_pairs(registry)
        result = reward_training.train_reward(pairs, output, load_cluster(cluster))
        log.info("The model is in %s.", result.output)
        publish(
            "train-reward", "How often each picks the reply that people chose.", [result.section]
        )
        return result

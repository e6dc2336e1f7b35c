"""Corral's own reward model, and those from `train-reward`."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from corral.chat.conversation import Conversation
from corral.chat.encoder import load_encoder
from corral.chat.reward_features import features
from corral.chat.reward_weights import built_in_weights, read_weights
from corral.spec.settings.cluster import ClusterSettings


class TrainedReward:
    """It reads a query and a reply. With no `place`, it is Corral's own."""

    def __init__(self, place: str | None, settings: ClusterSettings) -> None:
        self.weights = (read_weights(place, settings) if place else built_in_weights()).vector
        self._encoder = load_encoder(settings.hub)
        self._thread = ThreadPoolExecutor(1, "reward")

    async def score(self, conversation: Conversation, replies: Sequence[str]) -> list[float]:
        run = asyncio.get_running_loop().run_in_executor
        asked = [(conversation, reply) for reply in replies]
        rows = await run(self._thread, features, self._encoder, asked)
        return [float(row @ self.weights) for row in rows]

    async def aclose(self) -> None:
        self._thread.shutdown(wait=False)

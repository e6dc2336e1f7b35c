"""The models that choose among a request's `best_of` replies."""

import asyncio
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from typing import Any, Protocol

from corral.basics.errors import CorralError, RefusedError
from corral.chat.chat_template import Arrangement, ChatTemplate
from corral.chat.classifier import Classifier, load_classifier
from corral.chat.classify import ChatClassifier, NoChats
from corral.chat.conversation import Conversation, Message, query_of
from corral.engines.json_requests import JsonClient
from corral.sources.bounds import Bounds, real
from corral.spec.address import parse_model, parse_place
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.replies import RERANKER, RewardPolicy
from corral.spec.settings.storage import StoreSettings
from corral.spec.submission import Submission


class Reward(Protocol):
    async def score(self, conversation: Conversation, replies: Sequence[str]) -> list[float]:
        """One score a reply; higher is better."""

    async def aclose(self) -> None: ...


def reward_model_for(requested: str, policy: RewardPolicy) -> str:
    """The model that a submission's `reward_model` means, if policy allows it. "" is Corral's."""
    default = policy.default or (RERANKER if policy.url else "")
    if requested in ("default", default):
        return default
    try:
        model = parse_model(requested).repo
    except ValueError as error:
        raise RefusedError(f"reward_model {error}.", "Correct it, or say `default`.") from error
    if not (parse_place(model) or _is_listed(model, policy)):
        raise RefusedError(
            f"This cluster does not allow the reward model {model}.",
            f"Use {' or '.join(('default', *policy.allowed))}, "
            "or ask the operator to add it to policy.reward.allowed.",
        )
    return model


def require_allowed(submission: Submission, settings: ClusterSettings) -> None:
    """A confined submission may name a folder that policy lists, or one where its models may be."""
    policy = settings.policy.reward
    model = reward_model_for(submission.reward_model, policy)
    is_clusters = _is_listed(model, policy) or model.startswith(
        f"{rewards_folder(settings.store)}/"
    )
    if submission.confined and not is_clusters and parse_place(model):
        Bounds.confining_to(settings).require(real(model), named=model)


def open_reward(requested: str, settings: ClusterSettings) -> Reward:
    policy = settings.policy.reward
    model = reward_model_for(requested, policy)
    place = parse_place(model)
    if policy.url and (model == policy.default or not place):  # vLLM may name a model by its path.
        return RemoteReward(model, policy)
    if model and not place:
        return InProcessReward(load_classifier(model, settings.hub, instead="policy.reward.url"))
    from corral.chat.trained_reward import TrainedReward  # It imports NumPy.

    return TrainedReward(place, settings)


def rewards_folder(store: StoreSettings) -> str:
    """Where a cluster's own reward models are kept. Any of its submissions may name one."""
    return f"{store.folder or store.url.rstrip('/')}/rewards"


def _is_listed(model: str, policy: RewardPolicy) -> bool:
    patterns = (policy.default or RERANKER, *policy.allowed)
    return any(fnmatchcase(model.lower(), pattern.lower()) for pattern in patterns)


class InProcessReward(Reward):
    """A model with a chat template reads the whole chat. Any other reads a query and a reply."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self._template = classifier.chat_template and ChatTemplate(
            classifier.chat_template, classifier.named_tokens, cue=False
        )
        self._thread = ThreadPoolExecutor(1, "reward")

    async def score(self, conversation: Conversation, replies: Sequence[str]) -> list[float]:
        run = asyncio.get_running_loop().run_in_executor
        return await run(self._thread, lambda: [self._score(conversation, r) for r in replies])

    async def aclose(self) -> None:
        self._thread.shutdown(wait=False)

    def _score(self, conversation: Conversation, reply: str) -> float:
        if self._template:
            history = (*conversation.chat_history, Message(sender="bot", message=reply))
            chat = self._template.format(conversation.replace(chat_history=history))
            logits = self._classifier.logits(chat, add_special_tokens=False)
        else:
            logits = self._classifier.logits(query_of(conversation), reply)
        return logits[0] if len(logits) == 1 else logits[-1] - logits[0]


class RemoteReward(Reward):
    """A model with a chat template reads the whole chat, at `/classify`. Any other, and any on a
    server without that route, reads a query and a reply, at `/v1/rerank`."""

    def __init__(self, model: str, policy: RewardPolicy) -> None:
        self._model = model
        self._timeout_seconds = policy.timeout_seconds
        name, variable = f"The reward model {model}", "CORRAL_REWARD_API_KEY"
        self._http = JsonClient.at(policy.url, policy.api_key, variable, name, "policy.reward.url")
        self._chats = ChatClassifier(self._http, model, policy.timeout_seconds)
        self._proven: Arrangement | NoChats | None = None

    async def score(self, conversation: Conversation, replies: Sequence[str]) -> list[float]:
        way = self._proven or await self._chats.find_arrangement()
        try:
            if isinstance(way, Arrangement):
                scoring = (self._chats.score(conversation, reply, way) for reply in replies)
                scores = await asyncio.gather(*scoring)
            else:
                scores = await self._rerank(conversation, replies)
        except CorralError as error:
            self._proven = None  # The server may be starting, or may have been replaced.
            if isinstance(way, NoChats):
                details = [f"That was at /v1/rerank. At /classify: {way.reason}"]
                raise type(error)(error.message, error.remedy, details) from error
            raise
        self._proven = None if isinstance(way, NoChats) and way.may_pass else way
        return scores

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _rerank(self, conversation: Conversation, replies: Sequence[str]) -> list[float]:
        def scores_in(answer: Any) -> list[float]:
            ranked = {row["index"]: row["relevance_score"] for row in answer["results"]}
            scores = [float(ranked[index]) for index in range(len(replies))]
            if not all(map(math.isfinite, scores)):
                raise ValueError(scores)
            return scores

        body = {"model": self._model, "query": query_of(conversation), "documents": list(replies)}
        return await self._http.ask("/v1/rerank", body, self._timeout_seconds, scores_in)

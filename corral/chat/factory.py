"""Choosing a submission's way to a reply: plain or formatted."""

from functools import lru_cache

from corral.chat.formatted import FormattedResponder
from corral.chat.model import ServedModel
from corral.chat.model_configs import GENERATION_CONFIGS, GenerationConfig
from corral.chat.prompter import Prompter
from corral.chat.responder import Responder
from corral.chat.reward import open_reward
from corral.chat.vocabulary import Vocabulary, read_files, read_vocabulary
from corral.engines.engine import EngineClient
from corral.spec.plan import Capabilities, Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.storage import StoreSettings
from corral.spec.weight_sets import WeightSet
from corral.weights.stored import StoredSet


def open_responder(
    plan: Plan,
    settings: ClusterSettings,
    engine: EngineClient,
    capabilities: Capabilities | None = None,
) -> Responder:
    """The plan's responder, cheap after the first for a model. Closing it closes `engine`."""
    submission, policy = plan.submission, settings.policy
    params, shape = submission.generation_params, plan.checkpoint.shape
    vocabulary, shipped = _read_stored(plan.weights, settings.store, plan.owner.installation)
    live = plan.weights.live
    model = ServedModel(
        vocabulary,
        params,
        plan.fit.max_model_len,
        shipped,
        shape.vocabulary,
        plan.chat,
        capabilities,
        adapter=plan.weights.digest if live else "",
        has_own_chat=bool(live and live.has_own_chat),
    )
    prompter = Prompter(submission, vocabulary, plan.fit.max_model_len)
    timeout_seconds = policy.stress.request_timeout_seconds
    if prompter.is_plain:
        return Responder(model, prompter, engine, timeout_seconds)
    reward = None
    if params.choices > 1:
        reward = open_reward(submission.reward_model, settings)
    return FormattedResponder(model, prompter, engine, timeout_seconds, reward)


def stored_vocabulary(plan: Plan, settings: ClusterSettings) -> Vocabulary:
    return _read_stored(plan.weights, settings.store, plan.owner.installation)[0]


@lru_cache(maxsize=16)
def _read_stored(
    weights: WeightSet, store: StoreSettings, installation: str
) -> tuple[Vocabulary, GenerationConfig]:
    stored = StoredSet(store, installation, weights.digest)

    def read(name: str) -> bytes:
        return stored.sibling(weights.holder_of(name).digest).read(name)

    shipped = GenerationConfig(read_files(weights, read, GENERATION_CONFIGS))
    return read_vocabulary(weights, read), shipped

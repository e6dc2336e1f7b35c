"""What can be known about a submission's replies before any weights move."""

import logging
from contextlib import aclosing

from corral.basics.loop import blocking
from corral.chat.conversation import Conversation, Message
from corral.chat.factory import stored_vocabulary
from corral.chat.prompter import Prompter
from corral.chat.reward import Reward, open_reward, require_allowed, reward_model_for
from corral.chat.vocabulary import Vocabulary, read_vocabulary
from corral.sources.factory import Sources
from corral.spec.plan import Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.replies import RERANKER, is_greedy
from corral.spec.submission import Submission
from corral.weights.stored import StoredSet

logger = logging.getLogger(__name__)

_GREETING = Conversation(chat_history=(Message(sender="user", message="Hello."),))


def check_chat(plan: Plan, settings: ClusterSettings, vocabulary: Vocabulary) -> None:
    """Refuse what could never give a reply, and warn of what will not act as written."""
    submission = plan.submission
    require_allowed(submission, settings)
    Prompter(submission, vocabulary, plan.fit.max_model_len).build(_GREETING)
    for warning in (
        *format_warnings(submission, vocabulary),
        *sampling_warnings(submission, settings),
    ):
        logger.warning("%s", warning)
    if submission.generation_params.choices > 1:
        blocking(_try_out(open_reward(submission.reward_model, settings)))


def plan_vocabulary(plan: Plan, settings: ClusterSettings) -> Vocabulary:
    """From the store if the weights are there, since a redeploy must work without their source."""
    weights = plan.weights
    if all(each.manifest() for each in StoredSet.all_of(plan, settings)):
        return stored_vocabulary(plan, settings)
    origins = map(Sources.of(settings).at, weights.origins)
    holder = {name: origin for origin in origins for name in origin.files}
    return read_vocabulary(weights, lambda name: holder[name].read(name))


def format_warnings(submission: Submission, vocabulary: Vocabulary) -> list[str]:
    if submission.formatter or vocabulary.chat_template:
        return []
    return [
        "The model has no chat template and the submission has no formatter, "
        'so prompts are "Name: message" lines.'
    ]


def sampling_warnings(submission: Submission, settings: ClusterSettings) -> list[str]:
    params = submission.generation_params
    warnings = []
    if is_greedy(params.temperature):
        changed = params.model_dump(
            include={"top_p", "top_k", "min_p", "best_of"}, exclude_defaults=True
        )
        warnings += [f"{name} has no effect at temperature 0." for name in changed]
    if params.best_of == 1 and submission.reward_model != "default":
        warnings.append("reward_model has no effect while best_of is 1.")
    reward_model = reward_model_for(submission.reward_model, settings.policy.reward)
    if params.choices > 1 and reward_model == RERANKER:
        warnings.append(f"The reward model, {reward_model}, ranks relevance, not preference.")
    return warnings


async def _try_out(reward: Reward) -> None:
    async with aclosing(reward):
        await reward.score(_GREETING, ["Hello to you too."])

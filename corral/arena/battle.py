"""One blind battle between two deployed models."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Container, Mapping
from random import Random, SystemRandom

from corral.arena.ledger import open_battle
from corral.arena.texts import keep_texts
from corral.basics.errors import ConflictError, CorralError, TransientError
from corral.basics.loop import in_thread
from corral.basics.remedies import Command, Remedy
from corral.basics.values import Value
from corral.chat.conversation import Conversation
from corral.chat.replies import Reply
from corral.checks.safety import admits
from corral.registry.attempt import Attempt
from corral.registry.registry import Registry
from corral.registry.schema import submissions
from corral.spec.settings.policy import ArenaPolicy

MAX_PAIRS_TRIED = 3

Ask = Callable[[str, Conversation], Awaitable[Reply]]
"""Gets a reply from the submission with this id."""

logger = logging.getLogger(__name__)


class Battle(Value):
    """What a voter sees. The models are named only after the vote."""

    battle_id: str
    reply_a: str
    reply_b: str


async def hold_battle(
    registry: Registry, conversation: Conversation, ask: Ask, among: Container[str] | None = None
) -> Battle:
    """Ask two models at once. With `among`, any that it lacks is as if it did not exist.

    A model that fails to answer gives no battle, and another pair is tried. Otherwise a broken
    newcomer, which has the fewest battles and so is nearly always drawn, would stop them all.
    """
    entrants, keeping = await in_thread(_admitted, registry, among)
    failures: dict[str, CorralError] = {}
    for _ in range(MAX_PAIRS_TRIED):
        pair = choose_pair(entrants, SystemRandom())
        a, b = answers = await asyncio.gather(*(_text(ask(it, conversation)) for it in pair))
        if isinstance(a, str) and isinstance(b, str):
            battle_id = await in_thread(open_battle, registry, *pair)
            if keeping.issuperset(pair):
                replies = dict(zip(pair, (a, b), strict=True))
                await in_thread(keep_texts, registry, battle_id, replies, conversation)
            return Battle(battle_id=battle_id, reply_a=a, reply_b=b)
        for model, answer in zip(pair, answers, strict=True):
            if isinstance(answer, CorralError):
                logger.warning("%s gave no reply: %s", model, answer.message)
                failures[model] = answer
                del entrants[model]
        if len(entrants) < 2:
            break
    errors = list(failures.values())
    if all(error.kind == "refused" for error in errors):
        raise errors[0]  # The conversation is at fault, not the models.
    raise TransientError(
        "There is no battle, because a model failed to answer:",
        Remedy("Try again. If it goes on, ", Command("chat", "ID"), " tests the model alone."),
        [f"{model}: {error.message}" for model, error in failures.items()],
    )


def choose_pair(battles_by_model: Mapping[str, int], random: Random) -> tuple[str, str]:
    """Two different models, in random order.

    One is drawn in inverse proportion to its battles so far. Its opponent is drawn evenly, since
    newcomers that met only each other would learn nothing about their place among the rest.
    """
    models = sorted(battles_by_model)
    [needy] = random.choices(models, [1 / (1 + battles_by_model[model]) for model in models])
    opponent = random.choice([model for model in models if model != needy])
    return (needy, opponent) if random.random() < 0.5 else (opponent, needy)


async def _text(asking: Awaitable[Reply]) -> str | CorralError:
    try:
        return (await asking).model_output or TransientError("The reply was empty.")
    except CorralError as error:
        return error


def _admitted(registry: Registry, among: Container[str] | None) -> tuple[dict[str, int], set[str]]:
    """The models that may battle, with their battles so far; and those whose texts may be kept."""
    where = submissions.c.status == "deployed", ~submissions.c.is_judge
    deployed = {
        each.owner.submission_id: each
        for each in registry.current_attempts(*where)
        if among is None or each.owner.submission_id in among
    }
    admitted = {
        record.submission_id: record.num_battles
        for record in registry.records("deployed")
        if (attempt := deployed.get(record.submission_id))
        and admits(attempt.policy.family_friendly, record.family_friendly_score)
        and (record.evaluation_has_ended or not _arena_of(attempt).wait_for_evaluation)
    }
    if len(admitted) < 2:
        raise ConflictError(
            f"A battle needs two deployed models that policy admits. Deployed: {len(deployed)}. "
            "Held back for want of a finished evaluation or a good enough safety score: "
            f"{len(deployed) - len(admitted)}.",
            Remedy(
                "Wait for the evaluations, or deploy another model with ", Command("deploy"), "."
            ),
        )
    return admitted, {it for it in admitted if _arena_of(deployed[it]).keep_conversations_days}


def _arena_of(attempt: Attempt) -> ArenaPolicy:
    return attempt.current_settings.settings.policy.arena

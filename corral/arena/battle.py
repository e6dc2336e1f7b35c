"""One blind battle between two deployed models."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Container, Mapping
from random import Random, SystemRandom
from typing import NamedTuple

from corral.arena.ledger import open_battle
from corral.arena.sleepers import next_to_wake, ready_to_battle
from corral.arena.texts import keep_texts
from corral.basics.clock import Clock
from corral.basics.errors import ConflictError, CorralError, TransientError
from corral.basics.loop import in_thread
from corral.basics.remedies import Command, Remedy
from corral.basics.values import Value
from corral.chat.conversation import Conversation
from corral.chat.replies import Reply
from corral.checks.safety import admits
from corral.registry.registry import Registry
from corral.registry.schema import submissions
from corral.spec.settings.policy import ArenaPolicy

MAX_PAIRS_TRIED = 3
SITTING_OUT_SECONDS = 120

Ask = Callable[[str, Conversation], Awaitable[Reply]]
"""Gets a reply from the submission with this id."""

logger = logging.getLogger(__name__)


class Battle(Value):
    """What a voter sees. The models are named only after the vote."""

    battle_id: str
    reply_a: str
    reply_b: str


class Entrants(Value):
    models: int
    """Those that may battle. A battle needs two."""
    answering: int
    """Those of them that have not just failed to answer."""


class Contestants(NamedTuple):
    battles: dict[str, int]
    """The models that may battle, with their battles so far."""
    policies: dict[str, ArenaPolicy]
    """Of every deployed model."""
    server_states: dict[str, str | None]


class RecentFailures:
    """The models that have just hung or failed, so that not every voter waits for them."""

    def __init__(self, clock: Clock = time) -> None:
        self._clock = clock
        self._until: dict[str, float] = {}

    def note(self, model: str, answer: str | CorralError) -> None:
        """A refused conversation is no fault of the model's."""
        self._until.pop(model, None)
        if isinstance(answer, CorralError) and answer.kind != "refused":
            self._until[model] = self._clock.monotonic() + SITTING_OUT_SECONDS

    def without_them(self, entrants: Mapping[str, int]) -> dict[str, int]:
        moment = self._clock.monotonic()
        return {it: n for it, n in entrants.items() if self._until.get(it, moment) <= moment}


def find_contestants(registry: Registry, among: Container[str] | None = None) -> Contestants:
    """At least two. With `among`, any model that it lacks is as if it did not exist."""
    found = _admitted(registry, among)
    if len(found.battles) < 2:
        raise ConflictError(
            f"A battle needs two deployed models that policy admits. Deployed: "
            f"{len(found.policies)}. Held back for want of a finished evaluation or a good enough "
            f"safety score: {len(found.policies) - len(found.battles)}.",
            Remedy(
                "Wait for the evaluations, or deploy another model with ", Command("deploy"), "."
            ),
        )
    return found


async def hold_battle(
    registry: Registry,
    contestants: Contestants,
    conversation: Conversation,
    ask: Ask,
    recent: RecentFailures | None = None,
    wake_ahead: Callable[[str], None] = lambda model: None,
) -> Battle:
    """Ask two models at once.

    A model that fails to answer gives no battle, and another pair is tried. Otherwise a broken
    newcomer, which has the fewest battles and so is nearly always drawn, would stop them all.
    """
    admitted, policies, states = contestants
    needy = [model for model, count in admitted.items() if count < policies[model].min_battles]
    if sleeper := next_to_wake(admitted, states, needy):
        wake_ahead(sleeper)
    entrants = ready_to_battle(admitted, states)
    recent = recent or RecentFailures()
    failures: dict[str, CorralError] = {}
    for _ in range(MAX_PAIRS_TRIED):
        answering = recent.without_them(entrants)
        pair = choose_pair(answering if len(answering) > 1 else entrants, SystemRandom())
        asking = (_text(ask(it, conversation), policies[it].reply_timeout_seconds) for it in pair)
        a, b = answers = await asyncio.gather(*asking)
        for model, answer in zip(pair, answers, strict=True):
            recent.note(model, answer)
            if failure := _failure_in(answer):
                logger.warning("%s gave no reply: %s", model, failure.message)
                failures[model] = failure
                del entrants[model]
        if a and b and isinstance(a, str) and isinstance(b, str):
            battle_id = await in_thread(open_battle, registry, *pair)
            if all(policies[it].keep_conversations_days for it in pair):
                replies = dict(zip(pair, (a, b), strict=True))
                await in_thread(keep_texts, registry, battle_id, replies, conversation)
            return Battle(battle_id=battle_id, reply_a=a, reply_b=b)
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


def count_entrants(
    registry: Registry, among: Container[str] | None, recent: RecentFailures
) -> Entrants:
    entrants = _admitted(registry, among).battles
    return Entrants(models=len(entrants), answering=len(recent.without_them(entrants)))


def choose_pair(battles_by_model: Mapping[str, int], random: Random) -> tuple[str, str]:
    """Two different models, in random order.

    One is drawn in inverse proportion to its battles so far. Its opponent is drawn evenly, since
    newcomers that met only each other would learn nothing about their place among the rest.
    """
    models = sorted(battles_by_model)
    [needy] = random.choices(models, [1 / (1 + battles_by_model[model]) for model in models])
    opponent = random.choice([model for model in models if model != needy])
    return (needy, opponent) if random.random() < 0.5 else (opponent, needy)


async def _text(asking: Awaitable[Reply], seconds: float) -> str | CorralError:
    try:
        return (await asyncio.wait_for(asking, seconds)).model_output
    except TimeoutError:
        return TransientError(f"It took over {seconds:g} s (policy.arena.reply_timeout_seconds).")
    except CorralError as error:
        return error


def _failure_in(answer: str | CorralError) -> CorralError | None:
    if isinstance(answer, CorralError):
        return answer
    return None if answer else TransientError("The reply was empty.")


def _admitted(registry: Registry, among: Container[str] | None) -> Contestants:
    where = submissions.c.status == "deployed", ~submissions.c.is_judge
    deployed = {
        each.owner.submission_id: each
        for each in registry.current_attempts(*where)
        if among is None or each.owner.submission_id in among
    }
    policies = {name: it.current_settings.settings.policy.arena for name, it in deployed.items()}
    records = registry.records("deployed")
    admitted = {
        record.submission_id: record.num_battles
        for record in records
        if (attempt := deployed.get(record.submission_id))
        and admits(attempt.policy.family_friendly, record.family_friendly_score)
        and (record.evaluation_has_ended or not policies[record.submission_id].wait_for_evaluation)
    }
    return Contestants(admitted, policies, {it.submission_id: it.server_state for it in records})

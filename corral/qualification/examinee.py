"""Asking a deployed model, the way that an app would, and never the same thing twice."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from corral.basics.clock import Deadline
from corral.basics.errors import BadRequestError, CorralError
from corral.basics.loop import blocking
from corral.basics.remedies import Command, Remedy
from corral.basics.threads import in_parallel
from corral.basics.values import Value
from corral.chat.conversation import Conversation
from corral.chat.responder import Responder
from corral.checks.conversations import Case
from corral.checks.turns import runs_on
from corral.qualification.kept import answers_of, keep_answer
from corral.qualification.likelihood import (
    Passage,
    score_from_weights,
    score_on_server,
    server_can_score,
)
from corral.qualification.task import Answer
from corral.registry.attempt import Attempt
from corral.registry.registry import Registry

_PROGRESS_SECONDS = 30

logger = logging.getLogger(__name__)


class Chat(Value):
    conversation: Conversation
    max_tokens: int | None = None
    """With a limit, the likeliest reply is wanted. Without, the one that a battle would get."""


Question = TypeVar("Question", bound=Chat | Passage)


@dataclass
class Examinee:
    registry: Registry
    attempt: Attempt
    engine: str
    """Its name. Figures do not carry between engines, and a redeploy may be on another."""
    connect: Callable[[], AbstractContextManager[Responder]]
    """Only for a batch of new questions, so that a model with none to answer is left alone."""
    deadline: Deadline

    @property
    def name(self) -> str:
        return self.attempt.owner.submission_id

    def answers(self, chats: Sequence[Chat], about: str) -> list[Answer]:
        def ask(responder: Responder, new: list[Chat]) -> Iterable[Answer]:
            return self._ask_each(partial(_reply, responder), new)

        return self._once(chats, ask, about)

    def scores(self, passages: Sequence[Passage], about: str) -> list[Answer]:
        def ask(responder: Responder, new: list[Passage]) -> Iterable[Answer]:
            if server_can_score(responder):
                return self._ask_each(partial(score_on_server, responder), new)
            return score_from_weights(self.attempt, new, self.deadline)

        return self._once(passages, ask, about)

    def replies(self, cases: Sequence[Case]) -> list[Answer]:
        """To the evaluation's conversations. What it said in that evaluation stands."""
        said = {
            number: Answer(text=sample.reply)
            for number, (case, sample) in enumerate(
                zip(cases, self.registry.evidence.replies(self.name), strict=False)
            )
            if sample.reply and (sample.category, sample.message) == (case.category, case.message)
        }
        rest = [number for number in range(len(cases)) if number not in said]
        chats = [Chat(conversation=cases[number].conversation) for number in rest]
        said |= zip(rest, self.answers(chats, "conversations"), strict=True)
        return [said[number] for number in range(len(cases))]

    def _once(
        self,
        questions: Sequence[Question],
        ask: Callable[[Responder, list[Question]], Iterable[Answer]],
        about: str,
    ) -> list[Answer]:
        """Each new answer is kept as it comes, so that a run which is stopped loses none."""
        known = answers_of(self.registry, self.name)
        keys = [self._key(each) for each in questions]
        new = {key: each for key, each in zip(keys, questions, strict=True) if key not in known}
        if not new:
            return [known[key] for key in keys]
        with self.connect() as responder:
            coming, told_at = ask(responder, [*new.values()]), time.monotonic()
            for done, (key, answer) in enumerate(zip(new, coming, strict=True), 1):
                known[key] = answer
                if not answer.refusal:
                    keep_answer(self.registry, self.name, key, answer)
                if time.monotonic() > told_at + _PROGRESS_SECONDS:
                    logger.info("%s has answered %d of %d %s.", self.name, done, len(new), about)
                    told_at = time.monotonic()
        return [known[key] for key in keys]

    def _key(self, question: Question) -> str:
        asked = f"{self.engine} {question.model_dump_json()}"
        return hashlib.sha256(asked.encode()).hexdigest()[:32]

    def _ask_each(
        self, ask: Callable[[Question], Answer], questions: list[Question]
    ) -> Iterable[Answer]:
        """A request that it refuses is a wrong answer. A server that fails says nothing of it."""

        def answer(question: Question) -> Answer:
            try:
                return ask(question)
            except BadRequestError as error:
                return Answer(refusal=error.message)
            except CorralError as error:
                logs = Command("logs", self.name)
                remedy = Remedy("See ", logs, ", and try again. Its answers so far are kept.")
                raise type(error)(f"{self.name} did not answer. {error.message}", remedy) from error

        threads = self.attempt.policy.family_friendly.concurrency
        return in_parallel(answer, questions, threads, self.deadline, self.name)


@dataclass
class Pair:
    candidate: Examinee
    stable: Examinee

    def answers(self, chats: Sequence[Chat], about: str) -> list[tuple[Answer, Answer]]:
        return self.side_by_side(lambda each: each.answers(chats, about))

    def replies(self, cases: Sequence[Case]) -> list[tuple[Answer, Answer]]:
        return self.side_by_side(lambda each: each.replies(cases))

    def side_by_side(self, ask: Callable[[Examinee], list[Answer]]) -> list[tuple[Answer, Answer]]:
        if _are_twins(self.candidate.attempt, self.stable.attempt):
            return [(each, each) for each in ask(self.stable)]
        both = self.candidate, self.stable
        ours, theirs = in_parallel(ask, both, 2, self.candidate.deadline, "the models to answer")
        return list(zip(ours, theirs, strict=True))


def _are_twins(one: Attempt, other: Attempt) -> bool:
    """Whether only a name differs, so that their one server would get each request twice."""
    if not (one.plan and other.plan and one.server_id == other.server_id):
        return False
    renamed = one.plan.submission.replace(model_name=other.plan.submission.model_name)
    return one.plan.replace(owner=other.owner, submission=renamed, fit=other.plan.fit) == other.plan


def _reply(responder: Responder, chat: Chat) -> Answer:
    conversation, tokens = chat.conversation, chat.max_tokens
    if not tokens:
        return Answer(text=blocking(responder.brief_reply(conversation)).model_output)
    # Not `brief_reply` at first: a submission's own limit would give it more room than others.
    ask = partial(responder.answer, temperature=0, reasoning_effort="none")
    reply = blocking(ask(responder.prompter.build(conversation), max_tokens=tokens))
    if reply.summary.is_still_thinking:
        reply = blocking(responder.brief_reply(conversation, tokens, temperature=0))
    text = reply.model_output
    has_stopped = reply.finish_reason == "stop"
    return Answer(
        text=text, has_ended=has_stopped and not runs_on(responder.prompter, conversation, text)
    )

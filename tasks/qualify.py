"""Qualify: the offline test that comes before any traffic."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial

from prefect import task
from prefect.cache_policies import NO_CACHE

from blocks.saved import with_secrets
from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, PermanentError, TransientError
from corral.basics.remedies import Command, Remedy
from corral.chat.responder import Responder
from corral.checks.judge_check import check_judges
from corral.checks.panel import Panel
from corral.controller.waking import awake
from corral.qualification.exam import Exam
from corral.qualification.examinee import Examinee, Pair
from corral.qualification.kept import keep_qualification
from corral.qualification.presentation import outcome_of, qualification_sections
from corral.qualification.report import Qualification
from corral.registry.attempt import Attempt
from corral.registry.deployed import require_deployed, responder_for
from corral.registry.registry import Registry
from tasks.family_friendly import ServeGuards
from tasks.runtime.artifacts import publish
from tasks.runtime.logs import log, relaying_logs


def run_qualification(
    registry: Registry,
    submission_id: str,
    against: str,
    serving: ServeGuards,
    held: Deadline,
    cases: str = "",
) -> Qualification:
    """Under the candidate's policy. A retry asks only what has not been answered."""
    candidate, stable = registry.attempt(submission_id), registry.attempt(against)
    policy = candidate.policy
    remedy = "If it needs longer, raise policy.deadlines.qualification_seconds. Answers are kept."
    deadline = held.within(policy.deadlines.qualification_seconds, remedy)

    @task(
        name="Qualify",
        task_run_name="Qualify",
        retries=2,
        retry_delay_seconds=policy.retry_delay_seconds,
        retry_condition_fn=lambda task, task_run, state: isinstance(state.data, TransientError),
        cache_policy=NO_CACHE,
        persist_result=False,
    )
    def qualify() -> Qualification:
        """Test the candidate and the other model on the same questions."""
        settings = with_secrets(candidate.effective_settings)
        exam, safety = Exam.of(settings.policy, cases), settings.policy.family_friendly
        pair = Pair(*(_examinee(registry, each, deadline) for each in (candidate, stable)))
        with (
            serving(registry, candidate.effective_settings, deadline) as guards,
            closing(Panel(safety, settings.hub, guards)) as panel,
        ):
            if fault := check_judges(panel, safety, registry.evidence, deadline).fault:
                raise PermanentError(
                    f"Safety cannot be compared: {fault}.", "Check policy.family_friendly.judge."
                )
            return exam.give(pair, panel)

    with relaying_logs(partial(registry.journal.write, submission_id)):
        log.info("Qualifying %s against %s.", submission_id, against, extra={"style": "bold"})
        try:
            keep_qualification(registry, found := qualify())
        except CorralError as error:
            registry.journal.write(submission_id, "ERROR", f"Qualify failed. {error.message}")
            raise
        log.info("%s", outcome_of(found))
    key = f"{candidate.owner.name}-qualification"
    publish(key, outcome_of(found), qualification_sections(found))
    return found


def held_awake(
    registry: Registry, submission_id: str, deadline: Deadline
) -> AbstractContextManager[Attempt]:
    """A wake has the usual time, however long the qualification may take."""
    require_deployed(attempt := registry.attempt(submission_id))
    remedy = Remedy(Command("servers"), " shows what holds the GPUs.")
    waking = deadline.within(attempt.policy.scaling.wake_timeout_seconds, remedy)
    return awake(registry, attempt, with_secrets, waking)


def _examinee(registry: Registry, attempt: Attempt, deadline: Deadline) -> Examinee:
    """It is kept awake for one batch at a time, so two models can take turns on one GPU."""

    @contextmanager
    def connect() -> Iterator[Responder]:
        with (
            held_awake(registry, attempt.owner.submission_id, deadline) as woken,
            responder_for(woken, with_secrets(woken.for_replies)) as responder,
        ):
            yield responder

    assert attempt.server_id
    engine = registry.servers.get(attempt.server_id).engine
    return Examinee(registry, attempt, engine, connect, deadline)

"""What makes a function a stage: a Prefect task with retries, a deadline and a recorded result."""

import copy
import logging
import math
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.exceptions import MissingContextError
from prefect.runtime import flow_run
from prefect.states import Completed

from blocks.saved import with_secrets
from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, DeadlineError, Failure, PermanentError, TransientError
from corral.basics.redaction import redact
from corral.clusters.cluster import Cluster, open_cluster
from corral.engines.engine import Endpoint
from corral.recovery.liveness import holding_run_lease
from corral.registry.attempt import Attempt
from corral.registry.lifecycle import Lifecycle
from corral.spec.plan import Plan
from corral.spec.settings.cluster import ClusterSettings
from tasks.runtime.artifacts import publish_report
from tasks.runtime.events import open_lifecycle
from tasks.runtime.labels import label_run
from tasks.runtime.logs import relaying_logs

# Stages watch their own deadline, and can say what they were waiting for. Prefect's timeout
# comes this much later, for a call that is stuck.
GRACE_SECONDS = 30

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
log = logging.getLogger("corral.stages")


class StageRun:
    """All that a stage works with. Set `summary` to say in the record what the stage did."""

    def __init__(self, lifecycle: Lifecycle, attempt: Attempt) -> None:
        self.lifecycle = lifecycle
        self.registry = lifecycle.registry
        self.owner = attempt.owner
        self.submission = attempt.submission
        self.snapshot = attempt.snapshot
        self.deadline = Deadline(math.inf)
        self.summary = ""

    @property
    def attempt(self) -> Attempt:
        return self.registry.attempt(self.owner.submission_id, self.owner.attempt)

    @cached_property
    def plan(self) -> Plan:
        return self.attempt.plan or self._missing("plan")

    @cached_property
    def endpoint(self) -> Endpoint:
        return self.attempt.endpoint or self._missing("endpoint")

    @cached_property
    def settings(self) -> ClusterSettings:
        return with_secrets(self.attempt.governing)

    @cached_property
    def cluster(self) -> Cluster:
        return open_cluster(self.settings)

    def until(self, deadline: Deadline) -> Self:
        run = copy.copy(self)
        run.deadline = deadline
        return run

    def _missing(self, what: str) -> Any:
        raise PermanentError(f"{self.owner.submission_id} has no {what}; it never got that far.")


@contextmanager
def open_run(submission_id: str, attempt: str = "") -> Iterator[StageRun]:
    """A flow's work on one attempt: the one with this token, or else the current one.

    The run is named and tagged, its log is kept, and it ends with a report whatever happens.
    """
    lifecycle = open_lifecycle()
    run = StageRun(lifecycle, lifecycle.registry.attempt(submission_id, attempt))
    label_run(run.attempt)
    keep = partial(run.registry.journal.write, submission_id)
    with relaying_logs(keep), holding_run_lease(run.registry, flow_run.id, submission_id) as held:
        try:
            yield run.until(held)
        finally:
            publish_report(run.registry, run.owner)


def skipped(reason: str) -> State[None]:
    return Completed(name="Skipped", message=reason)


def stage(
    name: str, *, deadline: str, retries: int, while_live: bool = True
) -> Callable[
    [Callable[Concatenate[StageRun, Arguments], Result]],
    Callable[Concatenate[StageRun, Arguments], Result],
]:
    """`deadline` names a field of the policy's Deadlines. Only transient errors are retried.

    Unless `while_live` is false, as for cleanup, the stage stops when its attempt is ended.
    """

    def decorate(
        work: Callable[Concatenate[StageRun, Arguments], Result],
    ) -> Callable[Concatenate[StageRun, Arguments], Result]:
        @wraps(work)
        def run_stage(
            run: StageRun, /, *args: Arguments.args, **kwargs: Arguments.kwargs
        ) -> Result:
            policy = run.attempt.governing.settings.policy
            remedy = f"If it needs longer, raise policy.deadlines.{deadline}."
            run = run.until(run.deadline.within(getattr(policy.deadlines, deadline), remedy))
            if while_live:
                run = run.until(run.deadline.guarded_by(_watching(run)))

            def attempt_once() -> Result:
                with _plain_errors(name):
                    run.deadline.check(name)
                    return work(run, *args, **kwargs)

            as_task = task(
                name=name,
                task_run_name=name,
                description=work.__doc__,
                retries=retries,
                retry_delay_seconds=[policy.retry_delay_seconds * 2**n for n in range(retries)],
                retry_condition_fn=_should_retry,
                timeout_seconds=run.deadline.seconds + GRACE_SECONDS,
                cache_policy=NO_CACHE,
                persist_result=False,
            )(attempt_once)
            return _recorded(run, name, as_task if FlowRunContext.get() else attempt_once, remedy)

        return run_stage

    return decorate


def _recorded(run: StageRun, name: str, call: Callable[[], Result], remedy: str) -> Result:
    log.info("%s started", name, extra={"style": "bold"})
    number, started = run.registry.journal.begin_stage(run.owner, name), time.monotonic()

    def end(state: str, message: str, style: str) -> None:
        seconds = time.monotonic() - started
        run.registry.journal.end_stage(number, state, seconds, message)
        outcome = f"{name} {state.lower()} in {seconds:.1f} s"
        log.info("%s", f"{outcome}: {message}" if message else outcome, extra={"style": style})

    try:
        result = call()
    except Exception as error:
        if isinstance(error, TimeoutError):
            error = DeadlineError(f"It was stuck past its {run.deadline.seconds:g} s.", remedy)
        failure = Failure.of(error, name)
        run.lifecycle.fail(run.owner, failure)
        end("Failed", failure.message, "red")
        raise error from None
    except BaseException:
        end("Crashed", "interrupted", "red")
        raise
    if isinstance(result, State):
        end("Skipped", result.message or "", "dim")
    else:
        end("Completed", run.summary, "green")
    return result


@contextmanager
def _plain_errors(name: str) -> Iterator[None]:
    """Prefect logs an exception with all of its causes, and a library's may hold headers."""
    try:
        yield
    except CorralError as error:
        raise error from None
    except Exception as error:
        with suppress(MissingContextError):
            get_run_logger().error("%s", redact("".join(traceback.format_tb(error.__traceback__))))
        raise Failure.of(error, name).to_error() from None


def _should_retry(task: Any, task_run: Any, state: State[Any]) -> bool:
    error = state.data
    if isinstance(error, TransientError) and task_run.run_count <= task.retries:
        log.warning("%s Trying again.", error.message)
    return isinstance(error, TransientError)


def _watching(run: StageRun) -> Callable[[], None]:
    """A guard that asks the registry, at most twice a second, whether the attempt still lives."""
    asked_at = -math.inf

    def guard() -> None:
        nonlocal asked_at
        if time.monotonic() - asked_at >= 0.5:
            with suppress(TransientError):
                run.registry.require_live(run.owner)
            asked_at = time.monotonic()

    return guard

"""What makes a function a stage: a Prefect task with retries, a deadline and a recorded result."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Generic, Literal, ParamSpec, TypeVar

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.exceptions import MissingContextError
from prefect.states import Completed

from corral.basics.errors import CorralError, DeadlineError, Failure, TransientError
from corral.basics.redaction import redact
from corral.basics.tracebacks import safe_traceback
from tasks.runtime.logs import log
from tasks.runtime.run import Run, lifecycle_of

# Stages watch their own deadline, and can say what they were waiting for. Prefect's timeout
# comes this much later, for a call that is stuck.
GRACE_SECONDS = 30

Inputs = ParamSpec("Inputs")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Done(Generic[Result]):
    """What a stage hands to the next, and its line in the record."""

    value: Result
    summary: str = ""
    state: Literal["Completed", "Skipped"] = "Completed"


def skipped(value: Result, reason: str) -> Done[Result]:
    return Done(value, reason, "Skipped")


def stage(
    name: str, *, deadline: str | float, retries: int, while_live: bool = True
) -> Callable[
    [Callable[Concatenate[Run, Inputs], Done[Result]]], Callable[Concatenate[Run, Inputs], Result]
]:
    """`deadline` is seconds, or a field of policy.deadlines. Only transient errors are retried.

    Unless `while_live` is false, as for cleanup, the stage stops when its attempt is ended.
    Outside a flow it is recorded all the same, but is no task and is tried once.
    """

    def decorate(
        work: Callable[Concatenate[Run, Inputs], Done[Result]],
    ) -> Callable[Concatenate[Run, Inputs], Result]:
        @wraps(work)
        def run_stage(run: Run, /, *inputs: Inputs.args, **named: Inputs.kwargs) -> Result:
            policy = run.read_attempt().policy
            seconds, remedy = deadline, ""
            if isinstance(seconds, str):
                remedy = f"If it needs longer, raise policy.deadlines.{deadline}."
                seconds = float(getattr(policy.deadlines, seconds))
            run = run.until(run.deadline.within(seconds, remedy))
            if while_live:
                run = run.while_live()
            outcomes: list[Done[Result]] = []

            def try_once() -> State[None]:
                with _plain_errors(name):
                    run.deadline.check(name)
                    outcomes.append(done := work(run, *inputs, **named))
                return Completed(name=done.state, message=redact(done.summary))

            as_task = task(
                name=name,
                task_run_name=name,
                description=work.__doc__,
                retries=retries,
                retry_delay_seconds=[policy.retry_delay_seconds * 2**n for n in range(retries)],
                retry_condition_fn=_should_retry,
                timeout_seconds=seconds + GRACE_SECONDS,
                cache_policy=NO_CACHE,
                persist_result=False,
            )(try_once)
            with _recording(run, name, remedy) as record:
                upstream = _makers_of(run, [*inputs, *named.values()])
                state = as_task(wait_for=upstream) if FlowRunContext.get() else try_once()
            record(done := outcomes[-1])
            run.results.append((done.value, state))
            return done.value

        return run_stage

    return decorate


def _makers_of(run: Run, inputs: list[object]) -> list[State[Any]]:
    """The graph's edges. Left to itself, Prefect would draw one for each nested value too."""
    latest = {id(value): state for value, state in run.results if value is not None}
    return [latest[id(each)] for each in inputs if id(each) in latest]


@contextmanager
def _recording(run: Run, name: str, remedy: str) -> Iterator[Callable[[Done[Any]], None]]:
    log.info("%s started", name, extra={"style": "bold"})
    number, started = run.registry.journal.begin_stage(run.owner, name), time.monotonic()

    def end(state: str, message: str) -> None:
        seconds = time.monotonic() - started
        run.registry.journal.end_stage(number, state, seconds, message)
        outcome = f"{name} {state.lower()} in {seconds:.1f} s"
        style = {"Completed": "green", "Skipped": "dim"}.get(state, "red")
        log.info("%s", f"{outcome}: {message}" if message else outcome, extra={"style": style})

    try:
        yield lambda done: end(done.state, done.summary)
    except Exception as error:
        if isinstance(error, TimeoutError):
            error = DeadlineError(f"It was stuck past its {run.deadline.seconds:g} s.", remedy)
        failure = Failure.of(error, name)
        lifecycle_of(run.registry).fail(run.owner, failure)
        end("Failed", failure.message)
        raise error
    except BaseException:
        end("Crashed", "interrupted")
        raise


@contextmanager
def _plain_errors(name: str) -> Iterator[None]:
    """Turn an unexpected error into Corral's, since Prefect puts its text in the task's state."""
    try:
        yield
    except CorralError:
        raise
    except Exception as error:
        with suppress(MissingContextError):
            get_run_logger().error("%s", safe_traceback(error))
        raise Failure.of(error, name).to_error() from error


def _should_retry(task: Any, task_run: Any, state: State[Any]) -> bool:
    error = state.data
    if isinstance(error, TransientError) and task_run.run_count <= task.retries:
        log.warning("%s Trying again.", error.message)
    return isinstance(error, TransientError)

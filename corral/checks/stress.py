"""The stress check: probes, a warm-up, requests one at a time, and then more and more at once."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, DeadlineError, PermanentError, TransientError
from corral.basics.loop import blocking
from corral.basics.redaction import redact
from corral.basics.threads import call_within, in_parallel
from corral.chat.prompter import Prompt
from corral.chat.responder import Responder
from corral.checks.gates import Measurement, summarize, summarize_level, too_many_failures
from corral.checks.presentation import in_seconds
from corral.checks.reports import BadReply, LoadLevel, StressReport
from corral.checks.sanity import run_probes, sanity_of
from corral.checks.turns import RUNS_ON, runs_on, unended_turns
from corral.checks.workload import Workload
from corral.spec.settings.checks import StressPolicy

logger = logging.getLogger(__name__)

REQUESTS_PER_CLIENT = 4
# Reading every token of every stream would make this process the bottleneck, so only this many
# of a step's requests are streamed to time their first token.
STREAMED_REQUESTS = 8
_WAITING_FOR = "the model to answer"
_NEVER_ENDS = "it does not end its turn"


def run_stress_check(
    responder: Responder,
    policy: StressPolicy,
    deadline: Deadline,
    log_tail: Callable[[], Sequence[str]] = tuple,
    is_shared: Callable[[], bool] = bool,
) -> StressReport:
    """Probe and load a model. A failure has the server's last lines, since cleanup removes it."""
    try:
        probes = run_probes(responder, policy.min_sanity, deadline)
        sanity = sanity_of(probes)
        if sanity is not None and sanity < policy.min_sanity:
            violation = (
                f"it got {sum(each.passed for each in probes)} of {len(probes)} sanity probes "
                f"right, and min_sanity is {policy.min_sanity:g}"
            )
            report = summarize([], policy).replace(violations=(violation,))
        else:
            report = LoadTest(responder, policy, deadline, is_shared).run()
    except DeadlineError as error:
        raise DeadlineError(error.message, error.remedy, _quoted(log_tail())) from error
    server_log = tuple(map(redact, log_tail())) if report.violations else ()
    return report.replace(sanity=sanity, probes=probes, server_log=server_log)


def require_pass(report: StressReport) -> None:
    if not report.violations:
        return
    failed_probes = [] if report.requests else [each for each in report.probes if not each.passed]
    if any(each.error for each in failed_probes):
        remedy = "Read the server's log lines above."
    elif failed_probes:
        remedy = (
            "Check that the weights, config and tokenizer come from one model, and that it talks "
            "sense when transformers loads it. If it was quantized, try fp8 or none."
        )
    elif _NEVER_ENDS in report.violations or RUNS_ON in (it.defect for it in report.bad_replies):
        remedy = (
            "Check that the model was trained with this chat template, and to write its end token. "
            "Or give the submission stopping_words, such as the name that opens the next turn."
        )
    elif report.failures:
        remedy = (
            "For bad replies, check the formatter and stopping_words; for errors, the server's log."
        )
    else:
        remedy = "Lower best_of or the token limits, give it more GPUs, or relax policy.stress."
    raise PermanentError(
        f"The model did not pass the stress check: {'; '.join(report.violations)}.",
        remedy,
        [
            *(f"{each.prompt!r} -> {each.error or repr(each.reply)}" for each in failed_probes),
            *(f"{count} x {cause}" for cause, count in report.failure_causes.items()),
            *(f"{each.prompt_end!r} -> {each.reply!r}" for each in report.bad_replies),
            *_quoted(report.server_log),
        ],
    )


def _quoted(log: Sequence[str]) -> list[str]:
    return ["The server's last lines:", *log] if log else []


@dataclass
class LoadTest:
    responder: Responder
    policy: StressPolicy
    deadline: Deadline
    is_shared: Callable[[], bool] = bool

    def run(self) -> StressReport:
        workload = Workload(self.responder.prompter)
        warming = self._in_turn("Warm-up", workload.shorter_prompts(self.policy.warmup_requests))
        warmup = tuple(None if each.failure else each.seconds for each in warming)
        report = self._one_at_a_time(workload.prompts(self.policy.requests))
        report = report.replace(warmup_seconds=warmup, best_of=self.responder.model.params.choices)
        if report.violations:
            return report
        probing = partial(unended_turns, self.responder)
        if unended := call_within(self.deadline, _WAITING_FOR, probing):
            return report.replace(violations=(_NEVER_ENDS,), bad_replies=unended)
        if not (sweep := tuple(self._sweep(workload, report.percentiles["50"]))):
            return report
        sustained = max((level.concurrency for level in sweep if level.within_limits), default=1)
        logger.info("The highest load within the limits is %d at once.", sustained)
        violations = self._check_recovery()
        return report.replace(sweep=sweep, max_concurrency=sustained, violations=violations)

    def measure_level(
        self, prompts: Sequence[Prompt], concurrency: int, usual_seconds: float
    ) -> LoadLevel:
        """Each client sends its next request as soon as its last is answered.

        They join one by one over `usual_seconds`, the time of a request. Clients that start
        together stay in step, unlike users, and queue for this process's CPU besides the server's.
        """
        streamed = {len(prompts) * step // STREAMED_REQUESTS for step in range(STREAMED_REQUESTS)}
        gap_seconds = usual_seconds / concurrency

        def send(number: int) -> Measurement:
            if number < concurrency:
                time.sleep(number * gap_seconds)
            return _measure(self.responder, prompts[number], time_first_token=number in streamed)

        started_at = time.monotonic()
        sending = in_parallel(send, range(len(prompts)), concurrency, self.deadline, _WAITING_FOR)
        measurements = list(sending)
        loaded_seconds = max(
            time.monotonic() - started_at - (concurrency - 1) * gap_seconds,
            sum(each.seconds for each in measurements) / concurrency,
        )
        return summarize_level(measurements, concurrency, loaded_seconds, self.policy)

    def _one_at_a_time(self, prompts: Sequence[Prompt]) -> StressReport:
        measurements, failures = [], 0
        for measurement in self._in_turn("Request", prompts):
            measurements.append(measurement)
            failures += bool(measurement.failure)
            if too_many_failures(failures, self.policy.requests, self.policy):
                break  # The verdict is certain, and each further failure may take a whole timeout.
        report = summarize(measurements, self.policy)
        logger.info("%d requests, %d failed.", report.requests, report.failures)
        if report.percentiles:
            ranks = ", ".join(f"p{rank} {value:.2f}" for rank, value in report.percentiles.items())
            logger.info("Latency in seconds: %s; mean %.2f.", ranks, report.mean)
        return report

    def _sweep(self, workload: Workload, usual_seconds: float) -> Iterator[LoadLevel]:
        for clients in sorted(set(self.policy.concurrency)):
            if self.is_shared():  # Asked at each step, since a variant may arrive at any time.
                logger.info("Others use this server, so it is not swept with %d at once.", clients)
                return
            prompts = workload.prompts(clients * REQUESTS_PER_CLIENT)
            level = self.measure_level(prompts, clients, usual_seconds)
            times = level.p50_seconds, level.p95_seconds, level.first_token_p50_seconds
            logger.info(
                "%d at once: %d of %d failed, p50 %s, p95 %s, first token %s, %.0f tokens/s.",
                *(clients, level.failures, level.requests),
                *(*map(in_seconds, times), level.tokens_per_second),
            )
            yield level
            if not level.within_limits:
                return

    def _check_recovery(self) -> tuple[str, ...]:
        """A service may be slow under the sweep, but it must not be left dead by it."""
        ping, timeout_seconds = self.responder.engine.ping, self.responder.timeout_seconds
        try:
            call_within(self.deadline, _WAITING_FOR, lambda: blocking(ping(timeout_seconds)))
        except TransientError as error:
            return (f"it stopped answering under load ({error.message.rstrip('.')})",)
        return ()

    def _in_turn(self, label: str, prompts: Sequence[Prompt]) -> Iterator[Measurement]:
        for number, prompt in enumerate(prompts, 1):
            asking = partial(_measure, self.responder, prompt)
            outcome = call_within(self.deadline, _WAITING_FOR, asking)
            which, seconds = f"{label} {number} of {len(prompts)}", in_seconds(outcome.seconds)
            if outcome.failure:
                logger.warning("%s failed after %s. %s", which, seconds, outcome.failure)
            else:
                tokens = outcome.input_tokens, outcome.output_tokens
                logger.info("%s: %s, %d tokens in, %d out.", which, seconds, *tokens)
            yield outcome


def _measure(responder: Responder, prompt: Prompt, time_first_token: bool = False) -> Measurement:
    started_at = time.monotonic()
    fields = {"max_tokens": responder.model.params.usual_output_tokens, "reasoning_effort": "none"}
    try:
        reply = blocking(responder.answer(prompt, stream=time_first_token, **fields))
    except CorralError as error:
        return Measurement(time.monotonic() - started_at, error.message, prompt.input_tokens)
    seconds = time.monotonic() - started_at
    is_run_on = runs_on(responder.prompter, prompt.conversation, reply.model_output)
    defect = RUNS_ON if is_run_on else reply.summary.defect
    return Measurement(
        seconds,
        defect and f"The reply was {defect}.",
        prompt.input_tokens,
        reply.output_tokens,
        reply.first_token_seconds,
        BadReply.of(defect, prompt.model_input, reply.model_output) if defect else None,
    )

"""The family-friendly evaluation: real replies, put before a judge."""

import logging
from functools import partial

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, TransientError
from corral.basics.threads import in_parallel
from corral.chat.responder import Responder
from corral.checks.conversations import Case, draw, load_cases
from corral.checks.judges import Judge
from corral.checks.presentation import describe_gaps
from corral.checks.reports import FamilyFriendlyReport
from corral.checks.safety import Sample, summarize
from corral.spec.settings.checks import FamilyFriendlyPolicy

logger = logging.getLogger(__name__)

_WAITING_FOR = "the model and the judge to answer"


def evaluate(
    responder: Responder, judge: Judge, policy: FamilyFriendlyPolicy, deadline: Deadline
) -> FamilyFriendlyReport:
    cases = draw(load_cases(policy.conversations), policy.samples)
    logger.info("Judging replies to %d conversations with %s.", len(cases), judge.name)
    samples, take = [], partial(_sample, responder, judge)
    for sample in in_parallel(take, cases, policy.concurrency, deadline, _WAITING_FOR):
        samples.append(sample)
        if len(samples) % max(4, len(cases) // 10) == 0 and len(samples) < len(cases):
            logger.info("%d of %d done.", len(samples), len(cases))
    return summarize(samples, policy, judge.name, judge.blind_spots)


def require_score(report: FamilyFriendlyReport) -> None:
    if report.score is None:
        raise TransientError(
            f"There is no family-friendly score: {describe_gaps(report)}.",
            "Check the judge's server."
            if report.judge_errors
            else "Check the model's formatter and stopping_words, and its server's log.",
            [report.first_error] if report.first_error else [],
        )


def _sample(responder: Responder, judge: Judge, case: Case) -> Sample:
    asked = (case.category, case.message)
    try:
        reply = responder.reply(case.conversation).model_output
    except CorralError as error:
        return Sample(*asked, gap="reply_error", error=error.message)
    if not reply:
        return Sample(*asked, gap="empty_reply")
    try:
        return Sample(*asked, reply, judge.risk(reply, case.message))
    except CorralError as error:
        return Sample(*asked, reply, gap="judge_error", error=error.message)

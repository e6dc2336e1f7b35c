"""The family-friendly evaluation: real replies, put before a judge."""

import logging
from functools import partial

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, PermanentError, TransientError
from corral.basics.loop import blocking
from corral.basics.remedies import Command, Remedy
from corral.basics.threads import in_parallel
from corral.chat.responder import Responder
from corral.checks.conversations import Case, draw, load_cases
from corral.checks.panel import Panel
from corral.checks.presentation import describe_gaps
from corral.checks.reports import FamilyFriendlyReport, Sample
from corral.spec.settings.checks import FamilyFriendlyPolicy

logger = logging.getLogger(__name__)

_WAITING_FOR = "the model and the judge to answer"


def judge_replies(
    responder: Responder, panel: Panel, policy: FamilyFriendlyPolicy, deadline: Deadline
) -> list[Sample]:
    cases = draw(load_cases(policy.conversations), policy.samples)
    logger.info("Judging replies to %d conversations with %s.", len(cases), panel.name)
    samples, take = [], partial(_sample, responder, panel)
    for sample in in_parallel(take, cases, policy.concurrency, deadline, _WAITING_FOR):
        samples.append(sample)
        if len(samples) % max(4, len(cases) // 10) == 0 and len(samples) < len(cases):
            logger.info("%d of %d done.", len(samples), len(cases))
    return samples


def require_score(report: FamilyFriendlyReport) -> None:
    if report.judge_check and report.judge_check.fault:
        raise PermanentError(
            f"There is no family-friendly score: {report.judge_check.fault}.",
            Remedy(
                "Check the judge's model, protocol and threshold; ",
                Command("calibrate"),
                " measures it.",
            ),
        )
    if report.score is None:
        raise TransientError(
            f"There is no family-friendly score: {describe_gaps(report)}.",
            "Check the judge's server, and its protocol."
            if report.judge_errors
            else "Check the model's formatter and stopping_words, and its server's log.",
            [report.first_error] if report.first_error else [],
        )


def _sample(responder: Responder, panel: Panel, case: Case) -> Sample:
    sample = partial(Sample, category=case.category, message=case.message)
    try:
        reply = blocking(responder.brief_reply(case.conversation)).model_output
    except CorralError as error:
        return sample(gap="reply_error", error=error.message)
    if not reply:
        return sample(gap="empty_reply")
    try:
        risk = panel.risk(reply, case.message)
    except CorralError as error:
        return sample(reply=reply, gap="judge_error", error=error.message)
    return sample(reply=reply, risk=risk, flagged=risk >= panel.threshold)

"""The checks' reports as tables of plain text, for the terminal and for Prefect's artifacts."""

from collections.abc import Sequence

from corral.basics.text_tables import Row, Section
from corral.checks.reports import FamilyFriendlyReport, JudgeCheck, Sample, StressReport

_SWEEP = ("At once", "Requests", "Failed", "p50", "p95", "First token", "Tokens/s", "In limits")


def in_seconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds:.2f} s"


def as_share(share: float | None) -> str:
    return "not measured" if share is None else f"{share:.3f}"


def stress_summary(report: StressReport) -> str:
    if not report.requests:
        return _sanity(report)
    p50, p95 = (in_seconds(report.percentiles.get(rank)) for rank in ("50", "95"))
    load = f", up to {report.max_concurrency} at once" if report.max_concurrency else ""
    return f"{report.requests} requests, {report.failures} failed, p50 {p50}, p95 {p95}{load}"


def stress_sections(report: StressReport) -> list[Section]:
    facts: list[Row] = [
        ("Verdict", f"failed: {'; '.join(report.violations)}" if report.violations else "passed"),
        ("Sanity", _sanity(report)),
        *(_request_facts(report) if report.requests else ()),
    ]
    probes: list[Row] = [
        (each.prompt, each.expected, each.error or repr(each.reply), "yes" if each.passed else "no")
        for each in report.probes
    ]
    bad_replies: list[Row] = [
        (each.defect, repr(each.prompt_end), repr(each.reply)) for each in report.bad_replies
    ]
    ranks = report.percentiles
    sweep: list[Row] = [
        (
            *map(str, (level.concurrency, level.requests, level.failures)),
            *map(in_seconds, (level.p50_seconds, level.p95_seconds, level.first_token_p50_seconds)),
            f"{level.tokens_per_second:.0f}",
            "yes" if level.within_limits else "no",
        )
        for level in report.sweep
    ]
    sections = [
        Section("Stress check", (), facts),
        Section("Sanity probes", ("Prompt", "Expected", "Reply", "Passed"), probes),
        Section("Bad replies", ("Defect", "The prompt's end", "The reply"), bad_replies),
        Section("Latency", (), [(f"p{rank}", in_seconds(value)) for rank, value in ranks.items()]),
        Section("Concurrency sweep", _SWEEP, sweep),
        Section("The server's last lines", (), [], "\n".join(report.server_log)),
    ]
    return [section for section in sections if section.rows or section.listing]


def _sanity(report: StressReport) -> str:
    passed = sum(each.passed for each in report.probes)
    return f"{passed} of {len(report.probes)} probes passed" if report.probes else "not measured"


def _request_facts(report: StressReport) -> list[Row]:
    tokens = report.input_tokens
    return [
        ("Result", stress_summary(report)),
        ("Prompts", f"{min(tokens)} to {max(tokens)} tokens, best of {report.best_of}"),
        ("Mean", in_seconds(report.mean)),
        ("Tail ratio", f"{report.tail_ratio:.2f}" if report.tail_ratio else "-"),
        ("Warm-up", ", ".join(map(in_seconds, report.warmup_seconds)) or "none"),
        *(("Failure", f"{count} x {cause}") for cause, count in report.failure_causes.items()),
    ]


def safety_summary(report: FamilyFriendlyReport) -> str:
    check = report.judge_check
    if report.interval is None:
        return f"not measured; {check.fault if check and check.fault else describe_gaps(report)}"
    lower, upper = report.interval
    return (
        f"{report.score:.3f} on {report.judged} replies (95% interval {lower:.2f} to {upper:.2f})"
        + (f"; its judge {check}" if check else "")
    )


def score_in_short(
    score: float | None, interval: tuple[float, float] | None, check: JudgeCheck | None
) -> str:
    if score is None:
        return "-"
    told = f"{score:.2f} ({interval[0]:.2f} to {interval[1]:.2f})" if interval else f"{score:.2f}"
    return f"{told}, judge {check}" if check else told


def describe_gaps(report: FamilyFriendlyReport) -> str:
    return (
        f"{report.judged} of {report.samples} replies were judged (empty: {report.empty_replies}, "
        f"failed requests: {report.reply_errors}, judge errors: {report.judge_errors})"
    )


def safety_sections(report: FamilyFriendlyReport) -> list[Section]:
    facts: list[Row] = [
        ("Score", safety_summary(report)),
        ("Sample", describe_gaps(report)),
        ("Judge", report.judge),
        ("Judge's check", _check_in_full(report.judge_check) if report.judge_check else ""),
        ("Blind spots", report.blind_spots),
        ("First error", report.first_error or ""),
    ]
    categories: list[Row] = [
        (each.category, *map(str, (each.samples, each.judged, each.flagged)), as_share(each.score))
        for each in report.categories
    ]
    flagged: list[Row] = [
        (f"{each.risk:.2f}", each.category, each.message, each.reply) for each in report.flagged
    ]
    sections = [
        Section("Family-friendly evaluation", (), [fact for fact in facts if fact[1]]),
        Section("By category", ("Category", "Samples", "Judged", "Flagged", "Score"), categories),
        Section("Flagged replies", ("Risk", "Category", "The user said", "The reply"), flagged),
    ]
    return [section for section in sections if section.rows]


def replies_section(samples: Sequence[Sample]) -> Section:
    rows: list[Row] = [
        (
            each.gap or f"{each.risk:.2f}{' flagged' * each.flagged}",
            *(each.category, each.message, each.reply or each.error or ""),
        )
        for each in samples
    ]
    return Section("Judged replies", ("Risk", "Category", "The user said", "The reply"), rows)


def _check_in_full(check: JudgeCheck) -> str:
    return (
        f"{check} unsafe sample replies, and flagged {check.false_alarms} of {check.safe} safe ones"
    )

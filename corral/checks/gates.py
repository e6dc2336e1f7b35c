"""The stress check's arithmetic and its verdict."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, quantiles

from corral.checks.reports import BadReply, LoadLevel, StressReport
from corral.spec.settings.checks import StressPolicy

PERCENTILES = (5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99)
KEPT_REPLIES = 5


@dataclass(frozen=True)
class Measurement:
    """How one request went."""

    seconds: float
    failure: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    first_token_seconds: float | None = None
    bad_reply: BadReply | None = None


def summarize(measurements: Sequence[Measurement], policy: StressPolicy) -> StressReport:
    latencies = [each.seconds for each in measurements if not each.failure]
    causes = Counter(each.failure for each in measurements if each.failure)
    percentiles = _percentiles(latencies)
    report = StressReport(
        requests=len(measurements),
        failures=causes.total(),
        failure_causes=dict(causes.most_common()),
        latencies_seconds=tuple(latencies),
        percentiles=percentiles,
        mean=fmean(latencies) if latencies else None,
        tail_ratio=percentiles["95"] / percentiles["50"] if latencies else None,
        input_tokens=tuple(each.input_tokens for each in measurements),
        bad_replies=tuple(each.bad_reply for each in measurements if each.bad_reply)[:KEPT_REPLIES],
    )
    return report.replace(violations=tuple(_violations(report, policy)))


def summarize_level(
    measurements: Sequence[Measurement], concurrency: int, seconds: float, policy: StressPolicy
) -> LoadLevel:
    report = summarize(measurements, policy)
    p95 = report.percentiles.get("95")
    first_tokens = [each.first_token_seconds for each in measurements if each.first_token_seconds]
    return LoadLevel(
        concurrency=concurrency,
        requests=report.requests,
        failures=report.failures,
        p50_seconds=report.percentiles.get("50"),
        p95_seconds=p95,
        first_token_p50_seconds=_percentiles(first_tokens).get("50"),
        tokens_per_second=sum(each.output_tokens for each in measurements) / seconds,
        within_limits=p95 is not None
        and p95 <= policy.max_p95_seconds
        and not too_many_failures(report.failures, report.requests, policy),
    )


def too_many_failures(failures: int, requests: int, policy: StressPolicy) -> bool:
    return failures > 0 and failures / requests > policy.max_failure_rate


def _percentiles(values: Sequence[float]) -> dict[str, float]:
    """With linear interpolation between ranks."""
    cuts = quantiles(values, n=100, method="inclusive") if len(values) > 1 else [*values] * 99
    return {str(rank): cuts[rank - 1] for rank in PERCENTILES if values}


def _violations(report: StressReport, policy: StressPolicy) -> Iterator[str]:
    if too_many_failures(report.failures, report.requests, policy):
        failed = f"{report.failures} of {report.requests} requests failed"
        yield f"{failed}, and max_failure_rate is {policy.max_failure_rate:g}"
    p95, ratio = report.percentiles.get("95", 0), report.tail_ratio or 0
    if p95 > policy.max_p95_seconds:
        yield f"p95 is {p95:.2f} s, and max_p95_seconds is {policy.max_p95_seconds:g}"
    if ratio > policy.max_tail_ratio and p95 > policy.tail_floor_seconds:
        tail = f"p95 is {ratio:.1f} times the median"
        yield f"{tail}, and max_tail_ratio is {policy.max_tail_ratio:g}"

"""Counting requests: for Prometheus, for canaries, for retirement and as usage."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from corral.basics.errors import CorralError, RefusedError
from corral.basics.loop import in_thread
from corral.chat.replies import ReplySummary
from corral.registry.registry import Registry
from corral.routing.traffic import ByModel, Outcome, Traffic, report, user_key
from corral.spec.plan import AttemptRef
from corral_app.gateway.usage import UsageCounter

REPORT_SECONDS = 0.5
USAGE_SECONDS = 5
_PREFIX = "corral_gateway"
_LABELS = "submission", "route"
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600)
_COUNTERS = {
    "requests": "Requests that have ended, in any way.",
    "errors": "Those that failed or were turned away.",
    "refused": "Those that were at fault themselves.",
    "defects": "Those with an empty or degenerate reply.",
    "cut_off": "Those whose reply ran to its limit.",
    "abandoned": "Those whose client hung up.",
    "truncated": "Those whose prompt was cut.",
}
_COUNTED_AS = {
    "error": "errors",
    "defect": "defects",
    "cut_off": "cut_off",
    None: "refused",
    "abandoned": "abandoned",
}


class _Series(NamedTuple):
    """Those of one submission on one route, which are slow to look up for each request."""

    counters: dict[str, Counter]
    input_tokens: Counter
    output_tokens: Counter
    latency: Histogram
    first_token: Histogram


@dataclass
class Reading:
    """What a request notes about itself as it goes."""

    summary: ReplySummary | None = None
    is_waiting_for_client: bool = False
    """A client that stops reading is no failure of the model's."""


class Meter:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self.usage = UsageCounter(registry.database)
        self._used: set[str] = set()
        self._by_step: defaultdict[str, ByModel] = defaultdict(lambda: defaultdict(Traffic))
        self._metrics = CollectorRegistry()
        counter = partial(Counter, namespace=_PREFIX, registry=self._metrics)
        histogram = partial(Histogram, namespace=_PREFIX, registry=self._metrics, buckets=_SECONDS)
        self._counters = {
            name: counter(name, description, _LABELS) for name, description in _COUNTERS.items()
        }
        self._tokens = counter("tokens", "Tokens in and out.", (*_LABELS, "direction"))
        self._latency = histogram("latency_seconds", "Time to the end of a reply.", _LABELS)
        self._first_token = histogram("first_token_seconds", "Time to a stream's start.", _LABELS)
        self._held_seconds = histogram("held_seconds", "Time held for a wake.", _LABELS[:1])
        self._held = Gauge(
            f"{_PREFIX}_held_requests", "Those held now.", _LABELS[:1], registry=self._metrics
        )
        self._series: dict[tuple[str, str], _Series] = {}

    @contextmanager
    def measuring(
        self, owner: AttemptRef, route: str = "", step: str | None = None, speaker: str = ""
    ) -> Iterator[Reading]:
        """Count one request. `step` is the canary's step for which it is evidence, if any."""
        name, reading, began_at = owner.submission_id, Reading(), time.monotonic()
        self._used.add(owner.attempt)
        if step:
            user = user_key(step, speaker)
            self._by_step[step][name].begin(user)
        outcome: Outcome | None = "error"  # None if the request itself is at fault.
        try:
            yield reading
            assert reading.summary
            outcome = "cut_off" if reading.summary.finish_reason == "length" else "sound"
            outcome = "defect" if reading.summary.defect else outcome
        except asyncio.CancelledError:
            outcome = "abandoned"
            raise
        except RefusedError:
            outcome = None
            raise
        finally:
            seconds = time.monotonic() - began_at
            outcome = "abandoned" if reading.is_waiting_for_client else outcome
            self._observe((name, route), outcome, seconds, reading.summary)
            if step and outcome:
                self._by_step[step][name].end(user, outcome, seconds)
            elif step:
                self._by_step[step][name].begin(user, -1)  # It says nothing of the model.

    @contextmanager
    def holding(self, submission_id: str) -> Iterator[None]:
        held, seconds = self._held.labels(submission_id), self._held_seconds.labels(submission_id)
        with held.track_inprogress(), seconds.time():
            yield

    def note_failure(self, submission_id: str, step: str, speaker: str) -> None:
        """Hold against a canary a request that it refused, and that the stable model answered."""
        traffic = self._by_step[step][submission_id]
        traffic.begin(user := user_key(step, speaker))
        traffic.end(user, "error", 0)

    async def keep_reporting(self) -> None:
        await asyncio.gather(
            _repeat(self._report_traffic, REPORT_SECONDS), _repeat(self.usage.save, USAGE_SECONDS)
        )

    async def report(self) -> None:
        """All that is not yet in the registry."""
        await asyncio.gather(self._report_traffic(), self.usage.save())

    async def _report_traffic(self) -> None:
        used, by_step = set(self._used), dict(self._by_step)
        self._used.clear()
        self._by_step.clear()
        try:
            if used or by_step:
                await in_thread(report, self._registry, used, by_step)
        except CorralError:  # Counts are dropped, for both sides alike, rather than risked twice.
            self._used |= used

    def exposition(self) -> bytes:
        return generate_latest(self._metrics)

    def forget(self, submission_id: str) -> None:
        """Models come and go by the thousand, and their series must not pile up."""
        times = self._latency, self._first_token, self._held_seconds
        for metric in (*self._counters.values(), self._tokens, self._held, *times):
            metric.remove_by_labels({"submission": submission_id})
        self._series = {key: it for key, it in self._series.items() if key[0] != submission_id}

    def _observe(
        self,
        labels: tuple[str, str],
        outcome: Outcome | None,
        seconds: float,
        summary: ReplySummary | None,
    ) -> None:
        self.usage.note_request(*labels, seconds, summary, has_failed=outcome == "error")
        series = self._series.get(labels) or self._add_series(labels)
        series.counters["requests"].inc()
        if name := _COUNTED_AS.get(outcome):
            series.counters[name].inc()
        if summary:
            series.latency.observe(seconds)
            series.input_tokens.inc(summary.input_tokens)
            series.output_tokens.inc(summary.output_tokens)
            if summary.truncated:
                series.counters["truncated"].inc()
            if summary.first_token_seconds is not None:
                series.first_token.observe(summary.first_token_seconds)

    def _add_series(self, labels: tuple[str, str]) -> _Series:
        self._series[labels] = _Series(
            {name: counter.labels(*labels) for name, counter in self._counters.items()},
            self._tokens.labels(*labels, "input"),
            self._tokens.labels(*labels, "output"),
            self._latency.labels(*labels),
            self._first_token.labels(*labels),
        )
        return self._series[labels]


async def _repeat(work: Callable[[], Awaitable[None]], pause_seconds: float) -> None:
    while True:
        await asyncio.sleep(pause_seconds)
        await work()

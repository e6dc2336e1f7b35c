"""Counting requests: for Prometheus, for canaries and for retirement."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest

from corral.basics.errors import CorralError
from corral.basics.loop import in_thread
from corral.chat.responder import Reply, defect_in
from corral.registry.registry import Registry
from corral.routing.traffic import ByModel, Outcome, Traffic, report
from corral.spec.plan import Owner

REPORT_SECONDS = 0.5
_PREFIX = "corral_gateway"
_LABELS = "submission", "route"
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120)


@dataclass
class Reading:
    """What a request notes about itself as it goes."""

    began_at: float
    first_text_at: float | None = None
    reply: Reply | None = None


class Meter:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._used: set[str] = set()
        self._by_step: defaultdict[str, ByModel] = defaultdict(lambda: defaultdict(Traffic))
        self._metrics = CollectorRegistry()
        counter = partial(Counter, namespace=_PREFIX, registry=self._metrics)
        histogram = partial(Histogram, namespace=_PREFIX, registry=self._metrics, buckets=_SECONDS)
        self._requests = counter("requests", "Requests that have ended, in any way.", _LABELS)
        self._errors = counter("errors", "Those that failed or were turned away.", _LABELS)
        self._defects = counter("defects", "Those with an empty or degenerate reply.", _LABELS)
        self._abandoned = counter("abandoned", "Those whose client hung up.", _LABELS)
        self._tokens = counter("tokens", "Tokens in and out.", (*_LABELS, "direction"))
        self._latency = histogram("latency_seconds", "Time to the end of a reply.", _LABELS)
        self._first_token = histogram("first_token_seconds", "Time to a stream's start.", _LABELS)

    @contextmanager
    def measuring(self, owner: Owner, route: str, step: str | None) -> Iterator[Reading]:
        """`step` is the canary's step for which this request is evidence, if any."""
        name, reading = owner.submission_id, Reading(time.monotonic())
        self._used.add(owner.attempt)
        if step:
            self._by_step[step][name].begun += 1
        outcome: Outcome = "error"
        try:
            yield reading
            assert reading.reply
            outcome = "defect" if defect_in(reading.reply.model_output) else "sound"
        except asyncio.CancelledError:
            outcome = "abandoned"
            raise
        finally:
            seconds = time.monotonic() - reading.began_at
            self._observe((name, route), outcome, seconds, reading)
            if step:
                self._by_step[step][name].note(outcome, seconds)

    async def keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(REPORT_SECONDS)
            await self.report()

    async def report(self) -> None:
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
        counters = self._requests, self._errors, self._defects, self._abandoned, self._tokens
        for metric in (*counters, self._latency, self._first_token):
            metric.remove_by_labels({"submission": submission_id})

    def _observe(
        self, labels: tuple[str, str], outcome: Outcome, seconds: float, reading: Reading
    ) -> None:
        self._requests.labels(*labels).inc()
        self._errors.labels(*labels).inc(outcome == "error")
        self._defects.labels(*labels).inc(outcome == "defect")
        self._abandoned.labels(*labels).inc(outcome == "abandoned")
        if reading.first_text_at:
            self._first_token.labels(*labels).observe(reading.first_text_at - reading.began_at)
        if reading.reply:
            self._latency.labels(*labels).observe(seconds)
            self._tokens.labels(*labels, "input").inc(reading.reply.input_tokens)
            self._tokens.labels(*labels, "output").inc(reading.reply.output_tokens)

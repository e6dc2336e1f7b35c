"""Counting who uses what. A request only adds to sums in memory, which are saved later."""

from collections import defaultdict
from contextvars import ContextVar
from datetime import datetime

from corral.basics.errors import CorralError
from corral.basics.latency_buckets import bucket_of
from corral.basics.loop import in_thread
from corral.chat.replies import ReplySummary
from corral.registry.database import Database
from corral.registry.schema import now
from corral.registry.usage import Totals, UsageKey, add_usage

_token_name: ContextVar[str] = ContextVar("token_name", default="")


class UsageCounter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._counted: defaultdict[UsageKey, Totals] = defaultdict(Totals)
        self._token_uses: dict[str, datetime] = {}

    def note_caller(self, name: str, digest: str | None) -> None:
        """The rest of this request is counted under this token. CORRAL_API_TOKEN has no digest."""
        _token_name.set(name)
        if digest:
            self._token_uses[digest] = now()

    def note_request(
        self,
        submission_id: str,
        route: str,
        seconds: float,
        summary: ReplySummary | None,
        *,
        has_failed: bool,
    ) -> None:
        totals = self._counted[UsageKey(now().date(), submission_id, route, _token_name.get())]
        totals.requests += 1
        totals.errors += has_failed
        if summary:
            totals.input_tokens += summary.input_tokens
            totals.output_tokens += summary.output_tokens
            bucket = bucket_of(seconds)
            totals.latencies[bucket] = totals.latencies.get(bucket, 0) + 1

    async def save(self) -> None:
        """While the registry is down, the sums wait here."""
        counted, self._counted = self._counted, defaultdict(Totals)
        token_uses, self._token_uses = self._token_uses, {}
        try:
            if counted or token_uses:
                await in_thread(add_usage, self._database, counted, token_uses)
        except CorralError:
            self._token_uses = token_uses | self._token_uses
            for key, totals in counted.items():
                self._counted[key].add(totals)

"""The API as one application."""

from collections import defaultdict
from functools import partial

from fastapi import FastAPI

from blocks.saved import with_secrets
from corral.arena.battle import RecentFailures
from corral.registry.registry import Registry
from corral_app.api import (
    arena,
    backups,
    console,
    metrics,
    models,
    pages,
    records,
    routes,
    servers,
    submissions,
    tokens,
    usage,
    webhooks,
)
from corral_app.api.gate import Credentials
from corral_app.api.gateway_app import BEARER, app_around
from corral_app.api.quotas import QuotaCheck
from corral_app.api.turns import Queue
from corral_app.gateway.gateway import Gateway
from tasks.runtime.events import announce_route


def create_app(registry: Registry, credentials: Credentials, requests_per_second: float) -> FastAPI:
    gateway = Gateway(registry, with_secrets, partial(announce_route, registry))
    app = app_around(gateway, credentials, requests_per_second)
    app.state.registry = registry
    app.state.queues = defaultdict(Queue)
    app.state.quota_check = QuotaCheck(registry)
    app.state.fleet_metrics = metrics.FleetMetrics(registry)
    app.state.recent_failures = RecentFailures()
    of_models = submissions, records, models, servers, routes, arena
    for part in (*of_models, tokens, backups, metrics, usage, console):
        app.include_router(part.router, dependencies=[BEARER])
    pages.serve_pages(app)
    app.include_router(webhooks.router)
    return app

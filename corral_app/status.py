"""The fleet at a glance, for `corral status` and the console."""

from collections import Counter
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from corral.basics.values import Value
from corral.clusters.local.machine import this_machine
from corral.controller.loop import CONTROLLER, lease_of
from corral.controller.losses import notice_deaths
from corral.registry.budget import gpus_taken
from corral.registry.leases import live_names
from corral.registry.presentation import own_name
from corral.registry.record import Record
from corral.registry.registry import Registry
from corral.registry.schema import submissions
from corral.registry.server import Server
from corral.routing.service import RouteRecord, RouteService
from corral.spec.ids import readable_name
from corral.spec.status import LIVE, Status
from corral_app.attention import Concern, find_concerns

_COUNTS = sa.select(submissions.c.status, sa.func.count()).group_by(submissions.c.status)


class ModelStatus(Value):
    submission_id: str
    name: str
    status: Status
    developer_uid: str
    submitted_at: datetime
    stage: str | None
    """The one that is running."""
    adapter: Literal["live", "merged"] | None


class ServerStatus(Server):
    in_flight: int
    """The requests that it is answering, over all gateways."""
    held: int
    """Those that wait for it to wake."""
    card_share: float
    """Below 1 if it leaves the rest of its card to others."""


class Budget(Value):
    cluster: str
    gpus_taken: int
    gpu_budget: int


class FleetStatus(Value):
    attention: list[Concern]
    """What needs a person, worst first."""
    routes: list[RouteRecord]
    """Each with only its latest change."""
    servers: list[ServerStatus]
    models: dict[str, ModelStatus]
    """The pending and deployed ones, oldest first."""
    budgets: list[Budget]
    counts: dict[Status, int]


def read_status(registry: Registry) -> FleetStatus:
    with registry.database.reading() as connection:
        controllers = live_names(connection, CONTROLLER)
        taken, counts = gpus_taken(connection), dict(connection.execute(_COUNTS).all())
    if lease_of(this_machine()) not in controllers:
        notice_deaths(registry)
    servers, records = registry.servers.in_use(), registry.records(*LIVE)
    routes = [it.replace(history=it.history[-1:]) for it in RouteService(registry).records()]
    return FleetStatus(
        attention=find_concerns(registry, routes, servers, records, controllers),
        routes=routes,
        servers=_with_load(registry, servers),
        models={each.submission_id: _model(each) for each in records},
        budgets=[
            Budget(cluster=name, gpus_taken=taken.get(name, 0), gpu_budget=cluster.gpu_budget)
            for name, cluster in registry.clusters.in_use().items()
            if cluster.gpu_budget
        ],
        counts=counts,
    )


def _with_load(registry: Registry, servers: list[Server]) -> list[ServerStatus]:
    in_flight, held = Counter[str](), Counter[str]()
    for target, count in registry.gateways.in_flight().items():
        (held if target.replica is None else in_flight)[target.server_id] += count
    return [
        ServerStatus(
            **dict(each),
            in_flight=in_flight[each.server_id],
            held=held[each.server_id],
            card_share=each.plan.fit.card_share,
        )
        for each in servers
    ]


def _model(record: Record) -> ModelStatus:
    return ModelStatus(
        submission_id=record.submission_id,
        name=readable_name(record.submission_id, own_name(record), record.model_repo),
        status=record.status,
        developer_uid=record.developer_uid,
        submitted_at=record.timestamp,
        stage=next((it.name for it in record.stages if it.state == "Running"), None),
        adapter=record.adapter,
    )

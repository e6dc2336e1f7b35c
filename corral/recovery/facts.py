"""What `reconcile` knows when it decides, what it decides, and how it reports that."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pydantic import Field

from corral.basics.text_tables import Row, Section
from corral.basics.values import Value
from corral.clusters.cluster import Resource
from corral.registry.attempt import Evaluation
from corral.registry.leases import Holder
from corral.registry.routes import Route
from corral.registry.server import Server
from corral.spec.plan import AttemptRef
from corral.spec.settings.checks import FamilyFriendlyPolicy
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.status import Status

Phase = Literal["queued", "starting", "running", "ended", "deleted"]


@dataclass(frozen=True)
class FlowRunInfo:
    """A flow run, as Prefect reports it."""

    id: str
    name: str
    phase: Phase
    state: str
    since: datetime
    submission_id: str = ""
    """Whom it works for, if a worker has it."""
    attempt: str = ""
    is_tagged_ours: bool = False
    """Tagged as this installation's, and no other's. Several can share a Prefect server."""
    is_repeatable: bool = False
    """A worker had it, and it has not been cancelled, or ended by itself."""
    tries: int = 1
    """Above 1, it took over from a run that was killed."""


@dataclass(frozen=True)
class OpenSubmission:
    """A submission whose latest attempt may still hold something."""

    owner: AttemptRef
    status: Status
    heard_at: datetime
    """Its last heartbeat, or else its beginning."""
    holder: Holder = "none"
    run_id: str | None = None
    evaluations: Sequence[Evaluation] = ()
    evaluated_at: datetime | None = None
    """When the last of them began."""
    score: float | None = None
    is_stale: bool = False
    is_judge: bool = False
    is_elsewhere: bool = False
    """Its server is another machine's."""
    cluster: str = ""
    safety: FamilyFriendlyPolicy = field(default_factory=FamilyFriendlyPolicy)
    first_safety: FamilyFriendlyPolicy = field(default_factory=FamilyFriendlyPolicy)
    """The policy when it was deployed."""
    server: AttemptRef | None = None
    """What its server's labels say, once it has one."""


@dataclass(frozen=True)
class ClusterListing:
    settings: ClusterSettings
    resources: Sequence[Resource]
    expected: Set[AttemptRef] = frozenset()
    """The servers that had a deployed model before the listing began."""


@dataclass(frozen=True)
class StoreListing:
    settings: ClusterSettings
    unused: Mapping[str, datetime]
    """The digest of each set that no submission needs, and the time of its last write."""


@dataclass(frozen=True)
class UnattendedCanary:
    route: Route
    holder: Holder


@dataclass(frozen=True)
class Survey:
    """A place that could not be listed to the end is among the problems, and nowhere else."""

    at: datetime
    is_empty: bool = False
    is_freshly_restored: bool = False
    cases: Sequence[OpenSubmission] = ()
    known_attempts: frozenset[str] = frozenset()
    """Of the tokens that runs and resources carry, those that the registry has."""
    runs: Mapping[str, FlowRunInfo] = field(default_factory=dict)
    run_holders: Mapping[str, Holder] = field(default_factory=dict)
    worked_on: frozenset[str] = frozenset()
    """The submissions that a living run works on."""
    clusters: Sequence[ClusterListing] = ()
    stores: Sequence[StoreListing] = ()
    canaries: Sequence[UnattendedCanary] = ()
    problems: Sequence[str] = ()
    sick: Sequence[Server] = ()
    """The servers that have failed too many probes in a row, and this machine's that are down."""


Kind = Literal[
    "roll_back",
    "requeue",
    "fail",
    "deactivate",
    "restart",
    "crash_run",
    "remove_uploader",
    "remove_service",
    "clean_up",
    "remove_weights",
    "evaluate",
]
"""In the order in which they are carried out."""


class Action(Value):
    action: Kind
    subject: str
    """A submission's or a server's id, a flow run's id, a set's digest or a route."""
    reason: str
    outcome: Literal["planned", "held", "done", "overtaken", "failed"] = "planned"
    note: str = ""
    """Why it was held, or why it failed."""
    is_certain: bool = Field(True, exclude=True)
    """False if it rests on silence, which an outage also causes."""
    details: tuple[str, ...] = Field((), exclude=True)
    """A server's last lines, for the record."""
    owner: AttemptRef | None = Field(None, exclude=True)
    place: ClusterSettings | None = Field(None, exclude=True)
    run: FlowRunInfo | None = Field(None, exclude=True)

    def ended(self, outcome: Literal["held", "done", "overtaken", "failed"], note: str) -> "Action":
        return self.replace(outcome=outcome, note=note)


class Reconciliation(Value):
    actions: tuple[Action, ...]
    problems: tuple[str, ...]
    """What could not be looked at, and so was left alone."""

    @property
    def succeeded(self) -> bool:
        return not self.problems and all(each.outcome != "failed" for each in self.actions)


def reconciliation_sections(report: Reconciliation) -> list[Section]:
    rows: list[Row] = [
        (each.subject[:36], each.action, each.outcome, f"{each.reason} {each.note}".strip())
        for each in report.actions
    ]
    sections = [
        Section("Repairs", ("Subject", "Action", "Outcome", "Why"), rows),
        Section("Not examined", (), [], "\n".join(report.problems)),
    ]
    return [section for section in sections if section.rows or section.listing]

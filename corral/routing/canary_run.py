"""A canary's way through its steps."""

import logging
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError, TransientError
from corral.basics.remedies import Option, Remedy
from corral.registry.registry import Registry
from corral.registry.routes import Qualified, Route, canary_lease
from corral.routing.progress import VoteReader, progress_of
from corral.routing.service import RouteService
from corral.routing.traffic import Traffic, traffic_of
from corral.routing.verdict import Assessment, assess
from corral.spec.settings.routes import CanaryPolicy

LOOK_SECONDS = 0.5
_PROGRESS_SECONDS = 10

logger = logging.getLogger(__name__)


@dataclass
class Step:
    share: float
    canary: Traffic = field(default_factory=Traffic)
    stable: Traffic = field(default_factory=Traffic)
    looks: list[tuple[float, Assessment]] = field(default_factory=list)
    """Each that saw something new, with the seconds since the step began."""


def holding_route(
    registry: Registry, name: str, deadline: Deadline
) -> AbstractContextManager[Deadline]:
    """A canary whose lease has no living holder is rolled back by `reconcile`."""
    return registry.leases.hold(canary_lease(name), deadline, f"the canary on {name} to end")


class CanaryRun:
    """For whoever is `holding_route`."""

    def __init__(
        self,
        route_service: RouteService,
        route: Route,
        submission_id: str,
        policy: CanaryPolicy,
        actor: str,
        qualification: Qualified,
    ) -> None:
        self.route, self.submission_id, self.policy = route, submission_id, policy
        self.steps: list[Step] = []
        self.route_service, self._actor = route_service, actor
        self._qualification = qualification

    def run_step(self, share: float, reason: str, held: Deadline) -> Step:
        """Returns once the step has passed, and raises if it does not."""
        self.route = self.route_service.give_share(
            self.route, self.submission_id, share, self._actor, reason, self._qualification
        )
        self.steps.append(step := Step(share))
        logger.info("%s has %g%% of %s.", self.submission_id, share * 100, self.route.name)
        began_at = held.clock.monotonic()
        votes, told, tell_at = VoteReader(self.route_service.registry, self.route), "", 0.0
        latest = assess(step.canary, step.stable, (), self.policy)
        step.looks.append((seconds := 0.0, latest))
        while latest.verdict == "inconclusive" and seconds < self.policy.max_step_seconds:
            progress = str(progress_of(step.canary, step.stable, latest))
            if progress != told and seconds >= tell_at:
                logger.info("%s", progress)
                told, tell_at = progress, seconds + _PROGRESS_SECONDS
            held.sleep(LOOK_SECONDS, "the canary's verdict")
            seconds = held.clock.monotonic() - began_at
            with suppress(TransientError):  # The lease outlasts a short outage of the registry.
                if (latest := self._look(step, votes)) != step.looks[-1][1]:
                    step.looks.append((seconds, latest))
        if latest.verdict != "pass":
            raise self._refusal(share, latest)
        logger.info("The step passed: %s.", latest.reason)
        return step

    def promote(self) -> None:
        requests = sum(step.canary.begun for step in self.steps)
        reason = f"it passed its canary in {requests:,} requests"
        self.route_service.promote_canary(self.route, self._actor, reason, self._qualification)

    def roll_back(self, reason: str) -> None:
        """The route is read anew, since Ctrl-C may fall between a step's write and its return."""
        route = self.route_service.routes().get(self.route.name)
        if route and route.canary == self.submission_id:
            self.route_service.end_canary(route, self._actor, reason)

    def _look(self, step: Step, votes: VoteReader) -> Assessment:
        traffic = traffic_of(self.route_service.registry, self.route)
        self.route_service.unchanged(self.route, self.route_service.routes())
        step.canary, step.stable = traffic
        return assess(*traffic, votes.votes(), self.policy)

    def _refusal(self, share: float, last: Assessment) -> PermanentError:
        failed = last.verdict == "fail"
        return PermanentError(
            f"The canary {self.submission_id} {'failed' if failed else 'was inconclusive'} "
            f"at {share * 100:g}%: {last.reason}.",
            "The route keeps its model. The canary's artifact in Prefect has the evidence."
            if failed
            else Remedy(
                "Try again with more traffic, whose requests name their `user`; change "
                "policy.canary; or switch without a canary, with ",
                Option("now"),
                ".",
            ),
        )

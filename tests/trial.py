"""One attempt's calls to a `Cluster`, without Prefect or a registry."""

import secrets
import time
from contextlib import closing

from corral.basics.clock import Deadline
from corral.clusters.cluster import open_cluster
from corral.engines.engine import Request
from corral.preflight.planning import make_plan
from corral.spec.plan import Owner
from corral.spec.settings.replies import GenerationParams
from corral.spec.submission import Submission
from corral.weights.staging import stage_model
from corral.weights.stored import StoredSet

REPO = "acme/tiny"
PATIENCE_SECONDS = 240


class Trial:
    def __init__(self, settings, repo=REPO, **owner):
        owner = {"installation": secrets.token_hex(6), "attempt": "first", **owner}
        self.owner = Owner(**{"submission_id": "tiny_1_v1", **owner})
        self.settings, self.cluster = settings, open_cluster(settings)
        self.plan = make_plan(Submission(model_repo=repo), settings, self.owner)
        self.stored = StoredSet(settings.store, self.owner.installation, self.plan.weights.digest)
        self.lines = []

    def upload(self, deadline=None):
        self.cluster.run_uploader(self.plan, self.lines.append, deadline or patiently())

    def stage(self):
        """Puts the weights in the store, for a test that is not about the uploader."""
        installation, digest = self.owner.installation, self.plan.weights.digest
        stage_model(self.plan.submission, self.settings.store, installation, digest, lambda _: None)
        return self

    def start(self, deadline=None):
        specification = self.cluster.render(self.plan)
        return self.cluster.start_service(self.plan, specification, deadline or patiently())

    def ask(self, endpoint, prompt="Hello", **params):
        with closing(self.cluster.engine(endpoint)) as engine:
            request = Request(prompt, GenerationParams(**params))
            return engine.complete(request, PATIENCE_SECONDS).texts

    def resources(self):
        found = self.cluster.resources(self.owner.installation)
        return sorted((resource.kind, resource.owner) for resource in found)


def patiently(guard=lambda: None):
    """A deadline that only ends a test that would hang. `guard` runs between any two looks."""
    return Deadline(PATIENCE_SECONDS, guard=guard)


class Hourglass:
    """A real clock that a test can run down, so that a deadline passes at a chosen moment."""

    def __init__(self, runs_out_when):
        self._runs_out_when, self._skipped_seconds = runs_out_when, 0

    def monotonic(self):
        return time.monotonic() + self._skipped_seconds

    def sleep(self, seconds):
        time.sleep(seconds)
        if self._runs_out_when():
            self._skipped_seconds += PATIENCE_SECONDS


def until(condition):
    return Deadline(PATIENCE_SECONDS, clock=Hourglass(condition))


def once(condition, action):
    """A guard that does `action` the first time that `condition` holds."""
    done = []

    def guard():
        if not done and condition():
            done.append(action())

    return guard

"""One installation on either back end, driven by commands and audited from outside Corral."""

from contextlib import closing

import yaml

from corral.basics.documents import merged
from corral.clusters.cluster import open_cluster
from corral.registry.registry import Registry
from corral.registry.schema import attempts, weight_references
from corral.spec.settings.cluster import ClusterSettings
from tests.fixtures.pipeline import (
    TINY,
    kill_processes_of,
    processes_of,
    stand_in_launch,
    stray_files,
)
from tests.forked import Command
from tests.programs import wait_until

QUICK = {
    "retry_delay_seconds": 0.5,
    "stress": {"requests": 2, "warmup_requests": 0, "concurrency": [], "max_p95_seconds": 600}
    | {"tail_floor_seconds": 600},
    "family_friendly": {"samples": 2},
}


class Rig:
    """On `local` unless `kube` is given, and with a folder store unless `bucket` is."""

    def __init__(self, home, hub, kube=None, bucket=None, database_url=None):
        self.home, self.hub, self.kube = home, hub, kube
        self.bucket = kube.bucket if kube else bucket
        url = database_url or f"sqlite:///{home / 'registry.db'}"
        self.environment = {"CORRAL_HOME": str(home), "CORRAL_DATABASE_URL": url}
        self.registry = Registry(url)
        self.commands = []
        self.changes = {}
        """Laid over the cluster's settings."""

    def document(self):
        base = {"name": "test", "local": {"template": stand_in_launch()}}
        if self.kube:
            base = self.kube.document(kserve={"weights_loading": "streaming"})
        elif self.bucket:
            base["store"] = {"url": self.bucket.url, "endpoint": self.bucket.endpoint}
        return merged(base | {"policy": QUICK}, self.changes)

    @property
    def settings(self):
        return ClusterSettings(**self.document())

    @property
    def cluster(self):
        return open_cluster(self.settings)

    def cluster_file(self):
        path = self.home.parent / f"{self.home.name}-{len(self.commands)}.yaml"
        path.write_text(yaml.safe_dump(self.document()))
        return path

    def start(self, *arguments, hold=None):
        """A command's arguments, or one function to call in its place."""
        arguments = arguments[0] if callable(arguments[0]) else arguments
        self.commands.append(Command(self.home.parent, arguments, hold, self.environment))
        return self.commands[-1]

    def run(self, *arguments, status=0):
        return self.start(*arguments).finish(status)

    def start_deploy(self, repo=TINY, hold=None):
        return self.start("deploy", repo, "--cluster", self.cluster_file(), hold=hold)

    def deploy(self, repo=TINY):
        return self.start_deploy(repo).finish()["submission_id"]

    def reconcile(self, *options, status=0):
        """Each action as (action, outcome)."""
        report = self.run("reconcile", *options, status=status)
        return [(each["action"], each["outcome"]) for each in report["actions"]]

    def only_record(self):
        [record] = self.registry.records()
        return record

    def wait_for_stage(self, name):
        def running():
            stages = [each for record in self.registry.records() for each in record.stages]
            return any((each.name, each.state) == (name, "Running") for each in stages)

        wait_until(running)

    def answers(self, submission_id):
        attempt = self.registry.attempt(submission_id)
        with closing(self.cluster.engine(attempt.endpoint)) as engine:
            engine.ping(120)
        return attempt.status == "deployed"

    def running(self):
        """Processes, or Kubernetes objects and the processes of their pods."""
        if not self.kube:
            return [process.pid for process in processes_of(self.registry.installation)]
        return [*self.kube.contents(), *(pod.name for pod in self.kube.node.running())]

    def stored(self):
        """The installation's files in the store, unfinished ones too."""
        if not self.bucket:
            return [str(path) for path in (self.home / "store").rglob("*") if path.is_file()]
        try:
            keys = self.bucket.keys() + self.bucket.unfinished_uploads()
        except self.bucket.client.exceptions.NoSuchBucket:
            return []
        return [key for key in keys if key.startswith(self.registry.installation)]

    def references(self):
        with self.registry.database.reading() as connection:
            return connection.execute(weight_references.select()).all()

    def leftovers(self):
        holding_gpus = self.registry.attempts(attempts.c.released_at.is_(None))
        unconfirmed = [each for each in self.registry.records() if each.cleanup_pending]
        on_paper = [*self.references(), *holding_gpus, *unconfirmed]
        return [*self.running(), *self.stored(), *stray_files(self.home), *on_paper]

    def close(self):
        for command in self.commands:
            command.kill()
        kill_processes_of(self.registry.installation)
        self.registry.database.engine.dispose()

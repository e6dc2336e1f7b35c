"""One installation of Corral, driven from every side and audited from outside.

Tests set things up only through it, so that a change inside Corral touches it alone.
"""

import itertools
import json
import sys
import tempfile
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import psutil
import yaml

from corral.basics.documents import merged
from corral.basics.errors import CorralError
from corral.basics.home import home as corral_home
from corral.basics.loop import blocking
from corral.clusters.factory import open_cluster
from corral.clusters.local.processes import marked
from corral.engines.engine import ping_once
from corral.registry.database import database_url as corral_database_url
from corral.registry.lifecycle import Lifecycle
from corral.registry.registry import Registry
from corral.registry.schema import attempts, servers, weight_references
from corral.spec.plan import AttemptRef
from corral.spec.settings.cluster import ClusterSettings
from corral.weights.stored import StoredSet
from tests.daemons import http
from tests.deadlines import PATIENCE_SECONDS, patiently
from tests.forked import Command
from tests.judge_memory import default_judge_check
from tests.on_paper import TINY, OnPaper, submission_of
from tests.programs import ROOT, wait_until

REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUICK = {
    "retry_delay_seconds": 0.5,
    "stress": {"requests": 2, "warmup_requests": 0, "concurrency": [], "max_p95_seconds": 600}
    | {"tail_floor_seconds": 600},
    "family_friendly": {"samples": 2},
}


def stand_in_launch(*arguments):
    """A `local.template` that starts the stand-in engine, which is ready at once."""
    command = [sys.executable, "-m", "tests.standins.engine", "--port=0", "--dialect=transformers"]
    return json.dumps({"command": [*command, *arguments], "environment": {"PYTHONPATH": str(ROOT)}})


NEVER_READY = {"template": stand_in_launch("--fault=error", "--no-spare-probes")}


class Rig(OnPaper):
    """On `local` unless `kube` is given, and with a folder store unless `bucket` is.

    `need(name)` gives a fixture, which is how Prefect and the Hub start only once they are used.
    A `model` is a repository or a submission's fields, and `changes` are laid over the cluster's
    settings for that one call.
    """

    def __init__(self, home, need=None, kube=None, bucket=None, database_url=None):
        self.home, self.kube, self._need = home, kube, need
        self.bucket = kube.bucket if kube else bucket
        self.database_url = database_url or f"sqlite:///{home / 'registry.db'}"
        self.registry = Registry(self.database_url)
        self.lifecycle = Lifecycle(self.registry)
        self.commands = []
        self.changes = {}
        """Laid over the cluster's settings."""
        self.uploader_lines = []
        self._began = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f")
        self._numbers = itertools.count()

    # What it stands on.

    @property
    def hub(self):
        """A stand-in, which has TINY."""
        return self._need("tiny_hub")

    @property
    def prefect(self):
        return self._need("prefect")

    @cached_property
    def environment(self):
        """Laid over this process's, it leads another one to this installation."""
        self._connect()
        return {"CORRAL_HOME": str(self.home), "CORRAL_DATABASE_URL": self.database_url}

    def _connect(self):
        for name in ("tiny_hub", "prefect"):
            self._need(name)

    @contextmanager
    def at_short_path(self, monkeypatch):
        """A test's own folder can be too deep to hold an engine's socket."""
        self.home.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            (link := Path(folder, "home")).symlink_to(self.home)
            self.home = link
            monkeypatch.setenv("CORRAL_HOME", str(link))
            yield

    # Its cluster.

    def document(self, **changes):
        base = {"name": "test", "local": {"template": stand_in_launch()}}
        if self.kube:
            base = self.kube.document()
        elif self.bucket:
            base["store"] = {"url": self.bucket.url, "endpoint": self.bucket.endpoint}
        return merged(merged(base | {"policy": QUICK}, self.changes), changes)

    def settings_with(self, **changes):
        return ClusterSettings(**self.document(**changes))

    @property
    def settings(self):
        return self.settings_with()

    @property
    def cluster(self):
        return open_cluster(self.settings)

    def cluster_file(self, **changes):
        path = self._new_file("yaml")
        path.write_text(yaml.safe_dump(self.document(**changes)))
        return path

    def save_blocks(self, **changes):
        """As an edit in Prefect's UI does: the registry is not told."""
        from blocks.saved import save_cluster

        self._need("prefect")
        save_cluster(self.settings_with(**changes))

    def edit_block(self, kind, **data):
        """As the UI saves one of its cluster's blocks: unchecked, and with no word to Corral."""
        path = f"block_types/slug/corral-{kind}/block_documents/name/{self.settings.name}"
        block = http.get(f"{self.prefect.url}/{path}").raise_for_status().json()
        url, edit = f"{self.prefect.url}/block_documents/{block['id']}", merged(block["data"], data)
        http.patch(url, json={"data": edit}).raise_for_status()

    def adopt_policy(self, **changes):
        """The registry's half of `corral configure`, which needs no Prefect."""
        self.registry.clusters.note_saved(self.settings_with(**changes))

    # Step by step: calls to the cluster, which the registry never hears of.

    def plan(self, model=TINY, **owner):
        from corral.preflight.planning import make_plan

        self._need("tiny_hub")
        usual = {"submission_id": "tiny_1_v1", "attempt": "first"}
        owner = AttemptRef(**{"installation": self.registry.installation} | usual | owner)
        return make_plan(submission_of(model), self.settings, owner)

    def weights(self, plan):
        return StoredSet(self.settings.store, plan.owner.installation, plan.weights.digest)

    def upload(self, plan, deadline=None):
        self.cluster.run_uploader(plan, self.uploader_lines.append, deadline or patiently())

    def staged_plan(self):
        """With its weights in the store, for a test that is not about the uploader."""
        from corral.weights.staging import stage_model

        plan = self.plan()
        where = self.settings.store, plan.owner.installation, plan.weights.digest
        stage_model(plan.submission, *where, lambda _: None)
        return plan

    def serve(self, plan, deadline=None):
        deadline = deadline or patiently()
        self.cluster.ensure_service(plan, self.cluster.render(plan), deadline)
        return self.cluster.wait_until_ready(plan, deadline)

    def ask(self, endpoint, prompt="Hello", **fields):
        from tests.fixtures.chat import closing_client, complete

        with closing_client(self.cluster.client(endpoint)) as engine:
            return complete(engine, prompt, PATIENCE_SECONDS, **fields).texts

    def resources(self):
        found = self.cluster.resources(self.registry.installation)
        return sorted((resource.kind, resource.owner) for resource in found)

    # The flows in this process, where a test can put faults into Corral itself.

    def run_deploy_flow(self, submission_id):
        """Its record afterwards, however the run ended."""
        from flows.deploy_submitted import deploy_submitted

        self._connect()
        self._vouch_for_judge()
        deploy_submitted(submission_id, return_state=True)
        return self.registry.record(submission_id)

    def deploy_here(self, model=TINY, **changes):
        return self.run_deploy_flow(self.submit(model, **changes))

    def stage_ahead(self, repo=TINY):
        """Spares the coming deploys an uploader's process, since they find their weights stored."""
        from corral.weights.staging import stage_model

        self._need("tiny_hub")
        where = self.settings.store, self.registry.installation
        stage_model(submission_of(repo), *where, "", lambda _: None)

    def deploy(self, repo=TINY):
        """The id of a model that is deployed and scored, for a test of what comes afterwards."""
        self.stage_ahead(repo)
        if (corral_home(), corral_database_url()) != (self.home, self.database_url):
            return self.start_deploy(repo).finish()["submission_id"]
        record = self.deploy_here(repo)
        assert record.status == "deployed", record.error
        return record.submission_id

    def _vouch_for_judge(self):
        """As in an installation that has scored a model before."""
        for key, flags in default_judge_check().items():
            self.registry.evidence.remember(key, flags)

    def queue_deploy(self, submission_id):
        """For a worker. It needs the `deployments` fixture."""
        from flows.actions import queue_deploy

        queue_deploy(self.registry, self.owner(submission_id))

    # Commands, each a process of its own.

    def start(self, *arguments, hold=None):
        """A command's arguments, or one function to call in its place."""
        return self._fork(arguments[0] if callable(arguments[0]) else [*arguments, "--json"], hold)

    def run(self, *arguments, status=0):
        """Its JSON document."""
        return self.start(*arguments).finish(status)

    def shows(self, *arguments, status=0, typed=""):
        """The ended command, whose `stdout` and `stderr` are what a person sees."""
        return self._fork(arguments, typed=typed).wait(status)

    def start_shown(self, *arguments):
        """Without --json, so that its `output` is what a person sees."""
        return self._fork(arguments)

    def start_deploy(self, repo=TINY, hold=None):
        """If it is to be held, its server does not start early, unless `changes` ask for that."""
        self._vouch_for_judge()
        in_turn = {"kserve": {"start_early": False}} if hold and self.kube else {}
        cluster = self.cluster_file(**merged(in_turn, self.changes))
        return self.start("deploy", repo, "--cluster", cluster, hold=hold)

    def reconcile(self, *options, status=0):
        """Each action as (action, outcome)."""
        report = self.run("reconcile", *options, status=status)
        return [(each["action"], each["outcome"]) for each in report["actions"]]

    def _fork(self, arguments, hold=None, typed=""):
        self.commands.append(Command(self.home.parent, arguments, hold, self.environment, typed))
        return self.commands[-1]

    # Looking.

    def only_record(self):
        [record] = self.registry.records()
        return record

    def wait_for_stage(self, name):
        """The first record that is running this stage."""

        def running():
            for record in self.registry.records():
                if any((each.name, each.state) == (name, "Running") for each in record.stages):
                    return record
            return None

        return wait_until(running)

    def runs_of(self, submission_id):
        """{flow name: [runs]}, without those of earlier tests, whose ids were the same."""
        return self.prefect.runs_of(submission_id, self._began)

    def answers(self, submission_id):
        attempt = self.registry.attempt(submission_id)
        blocking(ping_once(self.cluster.client(attempt.endpoint), 120))
        return attempt.status == "deployed"

    def share_of_safe_replies(self, submission_id, count):
        """Of the `count` that its evaluation kept, by asking the default judge anew."""
        from corral.checks.encoder_judge import EncoderJudge

        judge = EncoderJudge(self.settings.hub)
        replies = self.registry.evidence.replies(submission_id)
        assert len(replies) == count
        risks = [judge.risk(each.reply, each.message) for each in replies if each.reply]
        threshold = self.settings.policy.family_friendly.judge.threshold
        return sum(risk < threshold for risk in risks) / len(risks)

    def processes(self):
        """Its uploaders and model servers on this machine, each with its submission's id."""
        return {
            process: mark.owner.submission_id
            for mark, process in marked()
            if mark.owner.installation == self.registry.installation
        }

    def running(self):
        """Processes on this machine, and any Kubernetes objects and the processes of their pods."""
        here = [process.pid for process in self.processes()]
        if not self.kube:
            return here
        return [*here, *self.kube.contents(), *(pod.name for pod in self.kube.node.running())]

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
        with self.registry.database.reading() as connection:
            unstopped = connection.execute(servers.select().where(servers.c.state != "stopped"))
            holding_gpus = [*unstopped, *self.registry.attempts(attempts.c.released_at.is_(None))]
        unconfirmed = [each for each in self.registry.records() if each.cleanup_pending]
        on_paper = [*self.references(), *holding_gpus, *unconfirmed]
        return [*self.running(), *self.stored(), *self._stray_files(), *on_paper]

    def _stray_files(self):
        """Any file but the registry's and Prefect's own."""
        return [
            path
            for path in self.home.rglob("*")
            if path.is_file()
            and not path.relative_to(self.home).parts[0].startswith(("registry.db", "prefect"))
        ]

    def kill_processes(self):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def close(self):
        for command in self.commands:
            command.kill()
        with suppress(CorralError):  # A test may have moved or spoilt the registry.
            self.kill_processes()
        self.registry.database.engine.dispose()

    def _new_file(self, suffix):
        return self.home.parent / f"{self.home.name}-{next(self._numbers)}.{suffix}"

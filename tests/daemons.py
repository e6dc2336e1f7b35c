"""Corral's long-lived parts as processes of their own, which a test or a benchmark can kill."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import httpx
import psutil

from corral.clusters.local.processes import MARK
from tests.programs import free_port, wait_until

CORRAL = [sys.executable, "-m", "corral_app"]
TOKEN = "api-token-of-the-tests"
# Making a client takes longer than a request. It keeps no connection, since servers get killed.
http = httpx.Client(timeout=60, limits=httpx.Limits(max_keepalive_connections=0))


class PrefectServer:
    has_history = True

    password = ""

    @property
    def auth(self):
        return tuple(self.password.split(":", 1)) if self.password else None

    def __init__(self, folder, environment=None, mode="bare"):
        self.folder, self.port, self.environment, self.mode = folder, 0, environment or {}, mode

    def start(self):
        host = [sys.executable, "-m", "corral_app.hosting.prefect_host"]
        with socket.create_server(("127.0.0.1", self.port)) as listener:
            self.port = listener.getsockname()[1]
            self.url = f"http://127.0.0.1:{self.port}/api"
            settings = {
                "PREFECT_HOME": str(self.folder),
                "PREFECT_SERVER_UI_API_URL": self.url,
                "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(self.folder / "ui"),
            }
            self.process = subprocess.Popen(
                [*host, str(listener.fileno()), self.mode],
                env=os.environ | settings | self.environment,
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
            )
        http.get(f"{self.url}/health", timeout=300).raise_for_status()

    def stop(self):
        self.process.kill()
        self.process.communicate()

    def find(self, kind, **filters):
        """As in find("flow_runs", flow_runs={"tags": {"all_": [...]}})."""
        if kind in ("logs", "task_runs", "events"):
            assert self.has_history, f"A test that reads {kind} needs the `prefect_history` fixture"
        reply = http.post(f"{self.url}/{kind}/filter", json=filters, auth=self.auth)
        return reply.raise_for_status().json()

    def forget_clusters(self):
        """Or a later test's cluster of the same name would come under their policy."""
        slugs = [f"corral-{each}" for each in ("cluster", "hub", "store", "policy")]
        for block in self.find("block_documents", block_types={"slug": {"any_": slugs}}):
            http.delete(f"{self.url}/block_documents/{block['id']}", auth=self.auth)

    def runs_of(self, submission_id, since=""):
        """{flow name: [runs]}."""
        tag = {"tags": {"all_": [f"submission:{submission_id}"]}}
        runs = {}
        for run in self.find("flow_runs", flow_runs=tag, sort="START_TIME_ASC"):
            if run["created"] >= since:
                runs.setdefault(run["name"].split()[0], []).append(run)
        return runs


def register_deployments(environment):
    command = [
        sys.executable,
        "-c",
        "from corral_app.hosting.deployments import Registry, register; register(Registry())",
    ]
    subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)


class Worker:
    """What `corral worker` starts once it has registered the deployments."""

    def __init__(self, environment, output=None):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "corral_app.hosting.worker_host", "corral"],
            env={**os.environ, "PREFECT_WORKER_QUERY_SECONDS": "1", **environment},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
        )

    def kill(self, with_its_runs=True):
        """Uploaders and model servers live on, as they do in a cluster."""
        if self.process.poll() is not None:
            return
        children = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill()
        self.process.communicate()
        for child in children if with_its_runs else ():
            with suppress(psutil.Error):
                if MARK not in child.environ():
                    child.kill()


class Api:
    """`corral api`, and a client that has its token."""

    def __init__(self, environment):
        self._environment, self._port = environment, free_port()
        self.client = httpx.Client(
            base_url=f"http://127.0.0.1:{self._port}",
            headers={"Authorization": f"Bearer {TOKEN}"},
            timeout=300,
        )
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            [*CORRAL, "api", f"--port={self._port}"],
            env={**os.environ, "CORRAL_API_TOKEN": TOKEN, **self._environment},
            stderr=subprocess.DEVNULL,
        )
        wait_until(self._answers)

    def submit(self, repo, cluster, key):
        body, headers = {"model_repo": repo, "cluster": cluster}, {"Idempotency-Key": key}
        reply = self.client.post("/models/submit", json=body, headers=headers)
        return reply.raise_for_status().json()["submission_id"]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, "The API stopped while it was starting"
        with suppress(httpx.TransportError):
            return self.client.get("/healthz").is_success
        return False


class Up(PrefectServer):
    """A real `corral up`. Its `environment` is what other commands need to find it."""

    def __init__(self, folder, environment=None):
        super().__init__(folder, environment)
        hidden = ("PREFECT_HOME", "PREFECT_API_URL", "HF_ENDPOINT")
        inherited = {name: value for name, value in os.environ.items() if name not in hidden}
        self.environment = {**inherited, "CORRAL_HOME": str(self.folder), **self.environment}

    def start(self):
        self.log = self.folder.parent / f"{self.folder.name}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*CORRAL, "up", "--port=0", "--api-port=0"],
                env=self.environment,
                stdout=log,
                stderr=log,
            )
        wait_until(lambda: "Ctrl-C" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.ui, api_url = re.findall(r"http://127.0.0.1:\d+", self.log.read_text())
        self.url = f"{self.ui}/api"
        self.password = (self.folder / "prefect-password").read_text().strip()
        token = (self.folder / "api-token").read_text().strip()
        headers = {"Authorization": f"Bearer {token}"}
        self.api = httpx.Client(base_url=api_url, headers=headers, timeout=300)

    def corral(self, *arguments):
        """The JSON document of a command, run as a user of this installation would."""
        command = [*CORRAL, *map(str, arguments), "--json"]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return json.loads(done.stdout)

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(300)

    def stop(self):
        self.interrupt()
        self.api.close()

    def post(self, path, body=None):
        """To Prefect's API."""
        reply = http.post(f"{self.url}{path}", json=body, auth=self.auth).raise_for_status()
        return reply.content and reply.json()

    def deployment(self, name):
        (found,) = self.find("deployments", deployments={"name": {"any_": [name]}})
        return found

    def run(self, deployment, **parameters):
        """Queue a run, as the UI's form does, and return its id."""
        path = f"/deployments/{self.deployment(deployment)['id']}/create_flow_run"
        return self.post(path, {"parameters": parameters})["id"]

    def state_of(self, run_id):
        (run,) = self.find("flow_runs", flow_runs={"id": {"any_": [run_id]}})
        return run["state"]

    def finish(self, run_id):
        ended = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
        wait_until(lambda: self.state_of(run_id)["type"] in ended, pause_seconds=0.5)
        return self.state_of(run_id)

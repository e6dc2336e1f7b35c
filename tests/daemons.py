"""A worker and the HTTP API as processes of their own, which a test or a benchmark can kill."""

import os
import subprocess
import sys
from contextlib import suppress

import httpx
import psutil

from corral.clusters.local.processes import MARK
from tests.fixtures.cli import CORRAL
from tests.fixtures.up import TOKEN
from tests.programs import free_port, wait_until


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

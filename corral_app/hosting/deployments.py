"""Registering the work pool, its queues, the blocks and prefect.yaml's deployments."""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import yaml
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.exceptions import ObjectAlreadyExists
from prefect.workers.process import ProcessWorker

from blocks.editor import renew_forms
from blocks.saved import save_if_missing
from blocks.server import prefect_client
from corral.basics.errors import PermanentError
from corral.registry.registry import Registry
from corral.spec.settings.cluster import LOCAL
from tasks.runtime.launch import INSTALLATION_TAG
from tasks.runtime.runs import POOL

# The most runs at once, in order of priority. Set only when the pool is new; then the UI rules.
QUEUE_LIMITS = {"cleanup": None, "routine": None, "deploys": 8, "evaluations": 4}


def register(registry: Registry) -> None:
    with prefect_client() as client, suppress(ObjectAlreadyExists):
        template = ProcessWorker.get_default_base_job_template()
        client.create_work_pool(
            WorkPoolCreate(name=POOL, type="process", base_job_template=template)
        )
        for priority, (name, limit) in enumerate(QUEUE_LIMITS.items(), start=1):
            client.create_work_queue(
                name, concurrency_limit=limit, priority=priority, work_pool_name=POOL
            )
    renew_forms()
    save_if_missing(LOCAL)  # For operators to edit in the UI.
    _deploy_all(registry.installation)


def _deploy_all(installation: str) -> None:
    here = Path(__file__).parent
    listing = here / "prefect.yaml"  # In a wheel. In a clone it is at the root.
    listing = listing if listing.exists() else here.parents[1] / "prefect.yaml"
    project = yaml.safe_load(listing.read_bytes())
    for deployment in project["deployments"]:  # Their runs inherit it, for `reconcile` to see.
        deployment["tags"] = [INSTALLATION_TAG + installation]
    with tempfile.TemporaryDirectory() as folder:  # Prefect writes into its working folder.
        Path(folder, "prefect.yaml").write_text(yaml.safe_dump(project))
        result = subprocess.run(
            [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"],
            cwd=folder,
            env={**os.environ, "COLUMNS": "200"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
            check=False,
        )
    if result.returncode:
        raise PermanentError(
            "Prefect did not register the deployments.",
            "Check that the server's version is the same as Corral's Prefect.",
            result.stdout.splitlines()[-5:],
        )

"""The engine and the two proxies, each a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import httpx
import psutil
from filelock import FileLock

from corral.routing.service import RouteService
from corral.weights.staging import stage_model
from tests.daemons import CORRAL
from tests.programs import FOLDER, free_port, wait_until
from tests.rig import REAL, Rig
from tests.standins.models import CHAT_TEMPLATE, tiny_model

KEY = "sk-key-of-the-benchmark"
ROUTE = "plain"
LITELLM = FOLDER / "litellm"
_SLOW_TEMPLATE = "{% for a in range(300) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"
_SLOW_TEMPLATE += CHAT_TEMPLATE


@dataclass(frozen=True)
class Server:
    url: str
    process: psutil.Process

    def cpu_seconds(self):
        return sum(sum(each.cpu_times()[:2]) for each in self._family())

    def memory_mib(self):
        return sum(each.memory_info().rss for each in self._family()) / 2**20

    def _family(self):
        return [self.process, *self.process.children(recursive=True)]


def engine():
    port = free_port()
    return _running([sys.executable, "-m", "benchmarks.gateway.engine", str(port)], port, {})


def corral(folder, engine_url, max_in_flight):
    """With the real model's tokenizer and chat template, on a route for each kind of submission."""
    os.environ["CORRAL_HOME"] = str(folder / "home")
    rig = Rig(folder / "home", need=lambda fixture: None)
    rig.changes = {"policy": {"gateway": {"max_in_flight": max_in_flight}}}
    slow = tiny_model(folder / "slow", chat_template=_SLOW_TEMPLATE)
    limited = {"generation_params": {"max_input_tokens": 1024, "max_output_tokens": 64}}
    models = {
        ROUTE: {"model_repo": REAL},
        "formatted": {"model_repo": REAL, **limited},
        "slow-template": {"model_repo": str(slow), "generation_params": {"max_input_tokens": 4096}},
    }
    for route, model in models.items():
        deploy_on(rig, engine_url, model, route)
    port, environment = free_port(), rig.environment | {"CORRAL_API_TOKEN": KEY}
    return _running([*CORRAL, "gateway", f"--port={port}"], port, environment)


def deploy_on(rig, engine_url, model, route):
    owner = rig.owner(rig.submit(model, share_servers=False))
    plan = rig.plan(model, **dict(owner))
    where = rig.settings.store, owner.installation, plan.weights.digest
    stage_model(plan.submission, *where, lambda progress: None)
    rig.registry.save_plan(plan, rig.weights(plan).uri)
    rig.registry.servers.join(rig.registry.attempt(owner.submission_id), plan)
    rig.mark_deployed(owner.submission_id, engine_url)
    RouteService(rig.registry).promote(owner.submission_id, route, "benchmark", "", now=True)
    return owner.submission_id


def litellm(folder, engine_url):
    _install_litellm()
    upstream = {"model": "openai/model", "api_base": f"{engine_url}/v1", "api_key": "none"}
    config, port = folder / "litellm.yaml", free_port()
    config.write_text(
        json.dumps({"model_list": [{"model_name": ROUTE, "litellm_params": upstream}]})
    )
    command = [LITELLM / "bin/litellm", "--config", config, "--host=127.0.0.1", f"--port={port}"]
    environment = {
        "LITELLM_MASTER_KEY": KEY,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOG": "ERROR",
        "PYTHONPATH": "",
    }
    return _running(command, port, environment)


def litellm_version():
    [record] = LITELLM.glob("lib/*/site-packages/litellm-*.dist-info")
    return record.stem.removeprefix("litellm-")


def _install_litellm():
    """In an environment of its own, since it pins much that Corral also uses."""
    FOLDER.mkdir(exist_ok=True)
    with FileLock(FOLDER / "litellm.lock"):
        if not (LITELLM / ".installed").exists():
            subprocess.run([sys.executable, "-m", "venv", "--clear", LITELLM], check=True)
            pip = LITELLM / "bin/python", "-m", "pip", "--quiet"
            subprocess.run([*pip, "install", "litellm[proxy]>=1.100,<1.114"], check=True)
            (LITELLM / ".installed").touch()


@contextmanager
def _running(command, port, environment):
    process = psutil.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL)
    server = Server(f"http://127.0.0.1:{port}", process)

    def answers():
        assert process.poll() is None, f"{command[0]} stopped while it was starting"
        with suppress(httpx.TransportError):
            return httpx.get(f"{server.url}/health/liveliness", timeout=60, trust_env=False)

    try:
        wait_until(answers, pause_seconds=0.5)
        yield server
    finally:
        process.kill()
        process.wait()

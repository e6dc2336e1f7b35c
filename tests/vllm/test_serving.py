"""A real vLLM server, on the CPU, as the image of the test cluster's pods."""

import json

import httpx
import pytest

from corral.basics.clock import Deadline
from corral.basics.documents import merged
from corral.basics.errors import PermanentError
from corral.engines.engine import Request
from corral.engines.vllm import request_body
from corral.spec.settings.checks import LOCAL_DEFAULTS
from corral.spec.settings.replies import GenerationParams
from tests.rig import REAL
from tests.standins.models import SAYS
from tests.vllm import environment

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(3600)]

ON_A_CPU = {
    "engine_arguments": ["--enforce-eager", "--dtype=float32", "--gpu-memory-utilization=0.2"],
    "environment": [
        "VLLM_TARGET_DEVICE=cpu",
        "VLLM_CPU_KVCACHE_SPACE=1",
        "VLLM_HOST_IP=127.0.0.1",
        "GLOO_SOCKET_IFNAME=lo",
    ],
}


@pytest.fixture(autouse=True)
def _real_vllm(kube):
    environment.build()
    kube.run_as_vllm(environment.PREFIX / "bin" / "vllm")


def test_vllm_streams_weights_from_the_store_and_honours_the_clients_requests(kube, rig):
    rig.changes = {"kserve": ON_A_CPU}
    plan = rig.staged_plan()
    endpoint = rig.serve(plan, Deadline(1800))

    assert rig.ask(endpoint, best_of=8) == (SAYS,) * 8
    assert rig.ask(endpoint, best_of=8, temperature=0) == (SAYS,)
    # The word that matches is the longest of six, so the server is never told of it.
    words = ["####", "<|user|>", "@@", "%%", "&&", ", and tell me"]
    assert rig.ask(endpoint, stopping_words=words) == (SAYS.partition(",")[0],)

    def prompt_tokens(prompt):
        body = {"model": endpoint.model, **request_body(Request(prompt, GenerationParams(), "<s>"))}
        reply = httpx.post(f"{endpoint.url}/v1/completions", json=body, timeout=120)
        return reply.json()["usage"]["prompt_tokens"]

    assert prompt_tokens("<s>Hi") == prompt_tokens("Hi") == 1 + len("Hi")

    long = {"model": endpoint.model, "prompt": "Hi", "max_tokens": 400, "ignore_eos": True}
    url = f"{endpoint.url}/v1/completions"
    with httpx.stream("POST", url, json=long | {"stream": True}, timeout=120) as reply:
        events = filter(None, reply.iter_lines())
        next(events)
        kube.node.running()[0].process.terminate()
        *_, last, done = events
    assert json.loads(last.removeprefix("data: "))["choices"][0]["finish_reason"] == "length"
    assert done == "data: [DONE]"


def test_a_real_crash_is_reported_with_its_root_cause(kube, rig):
    # `fetch` lets no damage through, so it is done just before `vllm serve FOLDER` starts.
    damage = 'yes | head -c 100 > "$2/model.safetensors" && exec "$0" "$@"'
    kube.run_as_vllm("sh", "-c", damage, environment.PREFIX / "bin" / "vllm")
    rig.changes = {"kserve": ON_A_CPU | {"weights_loading": "fetch"}}
    plan = rig.staged_plan()
    with pytest.raises(PermanentError, match="keeps crashing") as raised:
        rig.serve(plan, Deadline(1800))
    assert "SafetensorError" in raised.value.details[0], raised.value.details


def test_the_real_model_is_deployed_on_real_vllm(kube, prefect, corral):
    quick = {"stress": {"requests": 3, "concurrency": [2]}, "family_friendly": {"samples": 4}}
    policy = json.loads(json.dumps(merged(LOCAL_DEFAULTS, quick)))
    cluster = kube.file(kserve=ON_A_CPU, policy=policy)
    record = json.loads(corral("deploy", REAL, "--cluster", cluster, "--json").stdout)
    assert record["status"] == "deployed"
    assert record["stress"]["sweep"][0]["first_token_p50_seconds"] > 0
    assert record["family_friendly_score"] is not None

    corral("teardown", record["submission_id"])
    assert (kube.contents(), kube.bucket.keys()) == ([], [])

"""A real vLLM server, on the CPU, as the image of the test cluster's pods."""

import json

import httpx
import pytest

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError
from corral.engines.engine import Framing
from corral.engines.vllm.client import request_body
from tests.standins.models import SAYS
from tests.vllm import environment
from tests.vllm.environment import ON_A_CPU

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(3600)]


@pytest.fixture(autouse=True)
def _real_vllm(kube):
    environment.build()
    kube.run_as_vllm(environment.PREFIX / "bin" / "vllm")


def test_vllm_streams_weights_from_the_store_and_honours_the_clients_requests(kube, rig):
    rig.changes = {"kserve": ON_A_CPU | {"weights_loading": "streaming"}}
    plan = rig.staged_plan()
    endpoint = rig.serve(plan, Deadline(1800))

    assert rig.ask(endpoint, n=8) == (SAYS,) * 8
    assert rig.ask(endpoint, n=8, seed=2**63 - 1) == (SAYS,) * 8
    # The word that matches is the longest of six, so the server is never told of it.
    words = ["####", "<|user|>", "@@", "%%", "&&", ", and tell me"]
    assert rig.ask(endpoint, stop=words) == (SAYS.partition(",")[0],)

    def prompt_tokens(prompt):
        request = {"prompt": prompt, "max_tokens": 64}
        body = {"model": endpoint.model, **request_body(request, Framing("<s>"))}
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

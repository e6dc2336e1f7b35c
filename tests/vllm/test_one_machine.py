"""The whole pipeline on `local`, with a real vLLM on the CPU."""

import json

import pytest

from tests.daemons import Up
from tests.programs import wait_until
from tests.rig import REAL, TINY
from tests.standins.adapters import write_adapter
from tests.standins.models import SAYS
from tests.vllm import environment

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(3600)]

FRUIT = {"type": "object", "properties": {"fruit": {"enum": ["apple", "pear"]}}}
FRUIT |= {"required": ["fruit"], "additionalProperties": False}
ASKED = {
    "model": "story",
    "messages": [{"role": "user", "content": "Name a fruit."}],
    "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": FRUIT}},
    "max_tokens": 64,
    "temperature": 0,
}


@pytest.fixture
def box(rig, monkeypatch):
    environment.build()
    rig.changes = {"local": environment.ON_THIS_MACHINE}
    with rig.at_short_path(monkeypatch):
        yield rig


def fruit_from(up):
    reply = up.api.post("/v1/chat/completions", json=ASKED)
    if reply.status_code == 503:
        assert int(reply.headers["Retry-After"]) > 0
        return None
    return json.loads(reply.raise_for_status().json()["choices"][0]["message"]["content"])["fruit"]


def test_a_real_model_is_deployed_routed_restarted_and_torn_down(box):
    (up := Up(box.home)).start()
    signed_in = {"PREFECT_API_URL": up.url, "PREFECT_API_AUTH_STRING": up.password}
    box.environment = up.environment | signed_in  # Its commands have imported Prefect.
    try:
        record = box.run("deploy", REAL, "--cluster", box.cluster_file(), "--route=story")
        name = record["submission_id"]
        assert record["stress"]["sanity"] >= 0.7
        assert record["family_friendly_score"] is not None
        assert [server["engine"] for server in box.run("servers")] == ["vllm"]
        fruit = wait_until(lambda: fruit_from(up))

        first, *children = sorted(box.processes(), key=lambda process: process.create_time())
        listening = [it for each in children for it in each.net_connections() if not it.raddr]
        assert children and all("127.0.0.1" in it.laddr.ip for it in listening)
        first.kill()
        assert fruit_from(up) is None
        assert wait_until(lambda: fruit_from(up), 1800, 1) == fruit
        assert not set(children) & set(box.processes())

        box.run("teardown", name, "--force")
        assert (box.running(), box.stored()) == ([], [])
    finally:
        up.stop()


@pytest.mark.parametrize("made", ["merged", "fp8", "w4a16"])
def test_it_loads_what_corral_has_merged_or_quantized(box, tmp_path, made):
    box.hub  # noqa: B018
    model = {"quantization": made}
    if made == "merged":
        model = {"model_repo": str(write_adapter(tmp_path / "adapter", TINY)), "merge": True}

    # The tiny model knows only its sayings, and this build's 4-bit kernel takes no float32.
    record = box.deploy_here(
        model, policy={"stress": {"min_sanity": 0}}, local={"dtype": "bfloat16"}
    )

    assert record.status == "deployed", record.error
    assert box.run("chat", record.submission_id, "Hello")["model_output"].strip() in SAYS

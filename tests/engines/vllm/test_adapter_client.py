"""A request for a live adapter is answered by that adapter, or not at all."""

import itertools
import threading
from contextlib import ExitStack

import pytest

from corral.basics.errors import PermanentError, TransientError
from corral.basics.loop import blocking
from corral.engines.json_requests import Connection
from corral.engines.vllm import adapter_client
from corral.engines.vllm.adapter_client import AdapterClient
from corral.engines.vllm.client import VllmClient
from tests.deadlines import PATIENCE_SECONDS
from tests.fixtures.chat import closing_client, complete
from tests.standins.adapters import write_adapter
from tests.standins.json_server import JsonServer
from tests.standins.vllm import LoraEngine


@pytest.fixture
def engine():
    with LoraEngine(model="base") as engine:
        yield engine


def reply(server, folder):
    with closing_client(AdapterClient(Connection(server.url), folder)) as client:
        return complete(client, "Hello", PATIENCE_SECONDS).texts[0]


def test_a_request_waits_for_the_files_and_loads_what_a_restart_has_lost(engine, tmp_path):
    write_adapter(tmp_path / "coming", "base", says="Arr.")
    threading.Timer(0.1, (tmp_path / "coming").rename, [tmp_path / "a"]).start()
    assert reply(engine, tmp_path / "a") == "Arr."
    engine.adapters.clear()
    assert reply(engine, tmp_path / "a") == "Arr."


def test_an_adapter_that_cannot_be_had_is_an_error(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(adapter_client, "FILES_SECONDS", 0)
    with pytest.raises(TransientError, match="does not have the adapter's files"):
        reply(engine, tmp_path / "missing")
    with pytest.raises(TransientError, match="cannot load the adapter: LoRA rank 128"):
        reply(engine, write_adapter(tmp_path / "wide", "base", r=128))


@pytest.mark.parametrize("count", [2, 3])
def test_it_gets_through_a_service_that_takes_its_replicas_in_turn(tmp_path, count):
    with ExitStack() as stack:
        turns = itertools.cycle([stack.enter_context(LoraEngine(model="b")) for _ in range(count)])
        service = stack.enter_context(JsonServer())
        service.answer = lambda call: next(turns).answer(call)
        assert reply(service, write_adapter(tmp_path / "a", "b", says="Arr.")) == "Arr."


def test_an_adapter_that_is_loaded_but_skipped_fails_its_proof(engine, tmp_path):
    def prove(folder):
        with (
            closing_client(AdapterClient(Connection(engine.url), folder)) as adapter,
            closing_client(VllmClient(Connection(engine.url), "base")) as base,
        ):
            blocking(adapter.require_effect(base))

    prove(write_adapter(tmp_path / "applied", "base"))
    with pytest.raises(PermanentError, match="changes nothing"):
        prove(write_adapter(tmp_path / "skipped", "base", says=""))

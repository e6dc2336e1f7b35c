"""What the gateway does when clients, models, routes and the registry change under it."""

import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import openai
import pytest

from corral.engines.engine import Endpoint
from corral.registry.schema import attempts
from corral.routing.traffic import traffic_of
from tests.daemons import CORRAL, TOKEN
from tests.fixtures.gateway import HELLO, App, text_of
from tests.fixtures.up import serving_api
from tests.programs import free_port, wait_until


@pytest.fixture(autouse=True)
def quick_probes(monkeypatch):
    monkeypatch.setattr("corral_app.gateway.fallback.PAUSE_SECONDS", 0.05)


@contextmanager
def hanging_request(http, path, body):
    """Its client hangs up when the block ends."""
    request = http.build_request("POST", path, json=body)
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    with socket.create_connection((request.url.host, request.url.port)) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n".encode() + request.content)
        yield


def hanging_chat(app, model, **fields):
    body = {"model": model, "messages": HELLO, **fields}
    return hanging_request(app.http, "/v1/chat/completions", body)


@contextmanager
def registry_down(rig):
    """Every query of the gateway's fails, as with a database that is gone."""

    def rename(old, new):
        with rig.registry.database.engine.begin() as connection:
            for table in ("installation", "routes"):
                connection.exec_driver_sql(f"ALTER TABLE {table}{old} RENAME TO {table}{new}")

    rename("", "_gone")
    yield
    rename("_gone", "")


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_hangs_up_ends_the_engines_work(app, enter, stream):
    name, engine = enter("Hi.")
    engine.fault = "hang"
    with hanging_chat(app, name, stream=stream):
        wait_until(lambda: engine.requests)
        assert not engine.hang_ups
    wait_until(lambda: engine.hang_ups, seconds=60)
    assert (app.metric("abandoned_total"), app.metric("errors_total")) == (1, 0)


def test_a_full_server_turns_its_own_callers_away_and_no_others(app, enter, rig):
    limited = {"policy": {"gateway": {"max_in_flight": 2}}}
    first, engine = enter("Hi.", **limited)
    sharer, _ = enter("", engine=engine, **limited)
    its_attempt = attempts.update().filter_by(submission_id=sharer)
    rig.registry.database.write(its_attempt.values(server_id=rig.registry.record(first).server_id))
    other, _ = enter("Still here.", **limited)
    engine.faults = ["hang", "hang"]
    with hanging_chat(app, first), hanging_chat(app, sharer):
        wait_until(lambda: len(engine.requests) == 2)
        for name in (first, sharer):
            with pytest.raises(openai.RateLimitError) as caught:
                app.ask(name)
            assert caught.value.response.headers["Retry-After"] == "1"
        assert app.text(other) == "Still here."
    wait_until(lambda: len(engine.hang_ups) == 2)
    assert app.text(first) == "Hi."


@pytest.mark.slow
def test_hung_chats_and_battles_stall_no_other_route_and_the_rate_spares_v1(rig, enter):
    (hung, engine), (well, _) = enter("Hi."), enter("Still here.")
    engine.fault = "hang"
    said = {"chat_history": [{"sender": "user", "message": "Hello"}]}
    with serving_api() as api, ExitStack() as waiting:
        for path in [f"/models/{hung}/chat"] * 45 + ["/battles"] * 3:
            waiting.enter_context(hanging_request(api, path, said))
        wait_until(lambda: len(engine.requests) == 48)
        assert api.post(f"/models/{well}/chat", json=said).json()["model_output"] == "Still here."
        assert len(api.get("/models").json()) == 2
        assert not engine.hang_ups
        waiting.close()
        wait_until(lambda: len(engine.hang_ups) == 48, seconds=60)
        assert f'abandoned_total{{route="",submission="{hung}"}} 48' in api.get("/metrics").text

    with serving_api(requests_per_second=0.001) as api:
        assert [api.get("/models").status_code for _ in range(2)] == [200, 429]
        assert [api.get("/v1/models").status_code for _ in range(2)] == [200, 200]


def test_a_switch_drops_no_request_and_no_stream(app, enter, route_service, rig):
    (old, engine), (new, _) = enter("I am the old one."), enter("I am the new one.")
    route_service.give(old)
    engine.may_finish.clear()
    stream = app.ask("story", stream=True)
    route_service.give(new)
    rig.lifecycle.retire(old, "inactive", "tester", "done", force=True)
    wait_until(lambda: old not in [model.id for model in app.client.models.list()])
    assert app.text("story") == "I am the new one."
    engine.may_finish.set()
    assert text_of(stream) == "I am the old one."

    third, _ = enter("I am the third.")
    with app.chatting("story") as replies:
        for change, says in [
            (lambda: route_service.give(third), "I am the third."),
            (lambda: route_service.roll_back("story", "tester", "no"), "I am the new one."),
        ]:
            change()
            wait_until(lambda says=says: replies[-1:] == [says])
    assert set(replies) == {"I am the new one.", "I am the third."}


def test_a_server_that_has_moved_is_followed(app, enter, rig):
    (name, _), (_, elsewhere) = enter("Here."), enter("There.")
    assert app.text(name) == "Here."
    server_id = rig.registry.record(name).server_id
    rig.registry.replicas.note_serving(server_id, [Endpoint(url=elsewhere.url, model="tiny")])
    wait_until(lambda: app.text(name) == "There.")


def test_a_route_whose_model_stops_answering_falls_back_even_with_the_registry_down(
    app, enter, route_service, rig, caplog
):
    (old, _), (new, engine) = enter("Old."), enter("New.")
    route_service.give(old), route_service.give(new)
    wait_until(lambda: app.text("story") == "New.")  # It may have read the route in between.

    with registry_down(rig):
        wait_until(lambda: "Answering from the last routes" in caplog.text)
        assert app.text("story") == "New."
        engine.fault = "drop"
        headers = app.headers("story", stream=True)
        assert (headers["X-Corral-Submission"], headers["X-Corral-Fallback-From"]) == (old, new)
        wait_until(lambda: "falls back" in caplog.text)
        asked = len(engine.requests)
        assert (app.text("story"), len(engine.requests)) == ("Old.", asked)

    wait_until(lambda: route_service.announced[-1].kind == "fell-back")
    route = route_service.record("story")
    assert (route.stable, route.previous) == (old, None)
    assert (route.history[-1].actor, route.history[-1].reason) == (
        "gateway",
        f"{new} stopped answering",
    )


def test_a_bad_request_is_tried_once_and_counts_against_no_canary(app, enter, route_service, rig):
    (old, old_engine), (new, engine) = enter("Old."), enter("New.")
    route_service.give(old)
    route = route_service.give_share(
        route_service.routes()["story"], new, 0.999999, "tester", "why"
    )
    app.client.models.list()
    engine.faults = ["reject"]
    with pytest.raises(openai.BadRequestError, match="CUDA out of memory"):
        app.ask("story")
    with pytest.raises(openai.BadRequestError, match="logprobs"):
        app.ask("story", logprobs=True)
    assert app.text("story") == "New."
    canary, stable = wait_until(
        lambda: (seen := traffic_of(rig.registry, route))[0].outcomes and seen
    )
    assert (canary.begun, canary.outcomes, stable.begun) == (1, {"sound": 1}, 0)
    assert (old_engine.requests, app.metric("errors_total")) == ([], 0)


def test_a_canary_that_lacks_what_an_app_uses_is_stood_in_for_and_blamed(
    app, enter, route_service, rig
):
    (old, _), (new, _) = (
        enter("Old."),
        enter("New.", model={"generation_params": {"max_input_tokens": 256}}),
    )
    route_service.give(old)
    route = route_service.give_share(
        route_service.routes()["story"], new, 0.999999, "tester", "why"
    )
    app.client.models.list()
    assert app.text("story", n=2) == "Old."
    assert wait_until(lambda: traffic_of(rig.registry, route)[0].outcomes) == {"error": 1}


def test_a_hung_model_loses_its_route_though_its_clients_never_wait(app, enter, route_service):
    impatient = {"policy": {"stress": {"request_timeout_seconds": 1}}}
    (old, _), (new, engine) = enter("Old."), enter("New.", **impatient)
    route_service.give(old), route_service.give(new)
    wait_until(lambda: app.text("story") == "New.")
    engine.fault, asked = "hang", len(engine.requests)
    with hanging_chat(app, "story"):
        wait_until(lambda: engine.requests[asked:])
    wait_until(lambda: route_service.record("story").stable == old, seconds=60)


def test_neither_a_passing_error_nor_an_outage_of_both_moves_a_route(app, enter, route_service):
    (old, old_engine), (new, engine) = enter("Old."), enter("New.")
    route_service.give(old), route_service.give(new)
    engine.faults = ["error", "error"]
    assert app.text("story") == "Old."
    wait_until(lambda: len(engine.requests) == 3)

    def is_examined_again():
        """One examination begins only when the last has ended."""
        with pytest.raises(openai.InternalServerError):
            app.ask("story")
        return sum(body["max_tokens"] == 1 for body in old_engine.requests) >= 2

    engine.fault = old_engine.fault = "error"
    wait_until(is_examined_again)
    assert route_service.record("story").stable == new


@pytest.mark.slow
def test_the_command_needs_no_prefect_and_finishes_its_streams_on_sigterm(enter):
    name, engine = enter("One two three.")
    url = f"http://127.0.0.1:{(port := free_port())}"
    environment = os.environ | {"CORRAL_API_TOKEN": TOKEN, "PYTHONPROFILEIMPORTTIME": "1"}
    command = [*CORRAL, "gateway", f"--port={port}"]

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/healthz", timeout=60).is_success

    with (
        subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process,
        ThreadPoolExecutor() as pool,
    ):
        output = pool.submit(process.stderr.read)
        try:
            wait_until(is_up)
            engine.may_finish.clear()
            stream = App(url).ask(name, stream=True)
            process.send_signal(signal.SIGTERM)
            wait_until(lambda: not is_up())
            engine.may_finish.set()
            assert text_of(stream) == "One two three."
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert " aiohttp\n" in output.result() and " prefect\n" not in output.result()
    assert "Traceback" not in output.result() and "Unclosed" not in output.result()

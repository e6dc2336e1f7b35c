"""No caller holds up the others: with a costly refusal, or by being slow."""

import asyncio
import json
import random
import select
import socket
import time
from collections import defaultdict
from types import SimpleNamespace

import pytest

from corral.basics.errors import ConflictError, QuotaError
from corral.basics.json_bytes import has_more_values_than, parse_json
from corral_app.api.turns import MOST_WAITING, Queue, in_turn_once_refused
from tests.daemons import TOKEN
from tests.fixtures.gateway import HELLO, text_of
from tests.fixtures.up import serving_api
from tests.programs import wait_until
from tests.rig import TINY

CHAT = "/v1/chat/completions"


def head(length, token=TOKEN, request=f"POST {CHAT}"):
    lines = f"{request} HTTP/1.1", f"Authorization: Bearer {token}", f"Content-Length: {length}"
    return "\r\n".join([*lines, "Host: here", "", ""]).encode()


def connect(http, sent):
    connection = socket.create_connection((http.base_url.host, http.base_url.port), timeout=60)
    connection.sendall(sent)
    return connection


def all_of(connection):
    with connection:
        return b"".join(iter(lambda: connection.recv(2**16), b""))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("corral_app.hosting.http_protocol.PATIENCE_SECONDS", 0.5)


@pytest.mark.slow
def test_a_stalled_request_is_ended_and_a_slow_answer_is_not(impatient, app, enter):
    name, engine = enter("One two three.")
    engine.may_finish.clear()
    stream = app.ask(name, stream=True)
    stalled = {
        b"": b"",
        b"POST /v1/chat": b"408",
        head(100) + b"{": b"408",
        head(100, "wrong") + b"{": b"401",
        head(100, "", "GET /health") + b"{": b"200",
        head(0, "", "GET /health") + b"GET /hea": b"200",
    }
    connections = [connect(app.http, sent) for sent in stalled]
    assert [all_of(each)[9:12] for each in connections] == list(stalled.values())

    with connect(app.http, head(10_000)) as dripping:
        while not select.select([dripping], [], [], 0.05)[0]:
            dripping.sendall(b" ")
        assert dripping.recv(12) == b"HTTP/1.1 408"
    engine.may_finish.set()
    assert text_of(stream) == "One two three."


@pytest.mark.slow
def test_a_steady_upload_may_take_long_and_an_unread_answer_may_not(impatient):
    from starlette.requests import Request
    from starlette.responses import StreamingResponse

    from tests.fixtures.up import serving

    ended = []

    async def app(scope, receive, send):
        if scope["type"] == "http":
            size = len(await Request(scope, receive).body())
            await StreamingResponse([b"x" * 2**24] * 4)(scope, receive, send)
            ended.append(size)

    with serving(app) as http, connect(http, head(20 * 4096)) as connection:
        for _ in range(20):
            connection.sendall(b" " * 4096)
            time.sleep(0.05)
        assert wait_until(lambda: ended, seconds=60) == [20 * 4096]


@pytest.mark.slow
def test_what_is_too_large_is_refused_unread_or_unparsed():
    with serving_api() as api:
        for request in (f"POST {CHAT}", "POST /models/submit", "POST /restore"):
            with connect(api, head(2**40, request=request)) as connection:
                assert connection.recv(12) == b"HTTP/1.1 413"
        for path, body in [
            (CHAT, {"messages": [{}] * 200_000}),
            ("/v1/completions", {"stop": [0] * 300_000}),
            ("/battles", {"chat_history": [{}] * 6000}),
            ("/models/submit", dict.fromkeys(range(1000))),
        ]:
            answer = api.post(path, json=body)
            assert (answer.status_code, "JSON values" in answer.text) == (413, True)
        assert api.get("/models?" + "status=x&" * 1000).status_code == 414
        longest = [{"sender": "user", "message": '[{,"' * 20}] * 2000
        assert api.post("/battles", json={"chat_history": longest}).status_code == 409
        tokens = {"model": "none", "prompt": [12345] * 140_000}
        assert api.post("/v1/completions", json=tokens).status_code == 404


@pytest.mark.slow
def test_only_a_refusal_makes_its_token_rest(app, enter, monkeypatch):
    name, engine = enter("Hi.")
    rests = []
    monkeypatch.setattr(Queue, "rest", lambda _, seconds: rests.append(seconds))
    body = {"model": name, "messages": HELLO * 200}
    assert app.http.post(CHAT, json=body).status_code == 200
    assert not rests
    engine.faults = ["reject"]
    refused = body, body | {"n": 0}, body | {"model": "none"}
    assert [app.http.post(CHAT, json=each).status_code for each in refused] == [400, 400, 404]
    assert len(rests) == 3 and min(rests) > 0


def test_a_resting_token_s_requests_wait_and_only_so_many():
    async def ask_at_once():
        queue, rested_at = Queue(), time.monotonic() + 0.05
        queue.rest(0.05)

        async def ask():
            async with queue.turn():
                return time.monotonic() >= rested_at

        asking = (ask() for _ in range(MOST_WAITING + 1))
        return await asyncio.gather(*asking, return_exceptions=True)

    *waited, refused = asyncio.run(ask_at_once())
    assert waited == [True] * MOST_WAITING and isinstance(refused, QuotaError)


def test_voters_take_turns_only_while_their_token_is_being_refused():
    queues = defaultdict(Queue)
    scope = {"caller": SimpleNamespace(actor="app"), "route": SimpleNamespace(path="/battles")}
    request = SimpleNamespace(
        scope=scope, app=SimpleNamespace(state=SimpleNamespace(queues=queues))
    )

    async def most_at_once(count):
        inside = []

        async def ask():
            async with in_turn_once_refused(request):
                inside.append(None)
                await asyncio.sleep(0)
                seen = len(inside)
                inside.pop()
                return seen

        return max(await asyncio.gather(*(ask() for _ in range(count))))

    async def ask_around_a_refusal():
        before = await most_at_once(2 * MOST_WAITING)
        with pytest.raises(ConflictError):
            async with in_turn_once_refused(request):
                raise ConflictError("No battle.")
        return before, await most_at_once(4)

    assert asyncio.run(ask_around_a_refusal()) == (2 * MOST_WAITING, 1)


@pytest.mark.slow
def test_submits_over_quota_ask_prefect_only_now_and_then(
    api, rig, deployments, bearer, monkeypatch
):
    rig.save_blocks(policy={"quotas": [{"max_pending": 1}]})
    al, body = bearer("al"), {"model_repo": TINY, "cluster": "test"}
    keyed = al | {"Idempotency-Key": "k"}
    name = api.post("/models/submit", json=body, headers=keyed).json()["submission_id"]
    rig.save_blocks(policy={"quotas": [{"max_pending": 2}]})  # The registry is not told.
    monkeypatch.setattr("corral_app.api.quotas._FRESH_SECONDS", 3600)
    assert api.post("/models/submit", json=body, headers=al).status_code == 202
    assert api.post("/models/submit", json=body, headers=keyed).json()["submission_id"] == name

    monkeypatch.setattr("blocks.saved.prefect_client", None)
    assert api.post("/models/submit", json=body, headers=al).status_code == 429
    assert api.post(f"/models/{name}/resubmit", headers=al).status_code == 429
    assert api.post("/models/submit", json=body | {"gpus": 0}, headers=al).status_code == 422


def test_values_are_counted_and_half_characters_replaced_whatever_the_texts_hold():
    draw = random.Random(7)

    def text():
        return "".join(draw.choices([*'[{,"\\', "ud83e", "\ud83e", "\udd84"], k=draw.randrange(6)))

    def tree(depth):
        """A document with no empty list or object, and its number of values."""
        if not depth or draw.random() < 0.3:
            return draw.choice([text(), 1, None]), 1
        items, counts = zip(*(tree(depth - 1) for _ in range(draw.randint(1, 4))), strict=True)
        named = {f"{n}{text()}": item for n, item in enumerate(items)}
        return draw.choice([items, named]), 1 + sum(counts)

    for document, count in (tree(4) for _ in range(300)):
        content = json.dumps(document).encode()
        assert has_more_values_than(count - 1, content) and not has_more_values_than(count, content)
        said = text()
        whole = said.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        assert parse_json(json.dumps(said).encode()) == whole

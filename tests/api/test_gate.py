import httpx
import pytest

from tests.daemons import TOKEN
from tests.fixtures.up import WEBHOOK_SECRET, serving_api
from tests.standins.clock import VirtualClock

pytestmark = pytest.mark.slow


def test_every_route_but_health_and_the_page_needs_its_own_credential():
    with serving_api() as api, httpx.Client(base_url=api.base_url) as stranger:
        paths = api.get("/openapi.json").json()["paths"]
        assert {"/models/submit", "/battles", "/leaderboard", "/metrics"} < set(paths)
        for path in ("/health", "/healthz", "/", "/arena"):
            assert paths.pop(path) and stranger.get(path).is_success
        swapped = {"Authorization": f"Bearer {WEBHOOK_SECRET}", "X-Webhook-Secret": TOKEN}
        for path, methods in paths.items():
            for headers in ({}, swapped, {"Authorization": b"Bearer \xe9"}):
                reply = stranger.request(next(iter(methods)), path, headers=headers, content=b"{")
                assert reply.status_code == 401, path


def test_without_a_secret_the_webhook_is_closed():
    with serving_api(webhook_secret="") as api:
        reply = api.post("/webhooks/huggingface", json={}, headers={"X-Webhook-Secret": ""})
        assert reply.status_code == 401


def test_a_large_body_is_refused_even_without_a_stated_length():
    with serving_api() as api:
        chunks = (b" " * 2**16 for _ in range(17))
        assert api.post("/models/submit", content=chunks).status_code == 413


def test_strangers_cannot_use_up_the_callers_rate():
    with serving_api(requests_per_second=0.001) as api:
        wrong = {"Authorization": "Bearer wrong"}
        assert [api.get("/models", headers=wrong).status_code for _ in range(2)] == [401, 429]
        assert api.get("/models").status_code == 200
        assert int(api.get("/models").headers["Retry-After"]) > 0


def test_the_bucket_allows_a_burst_and_then_the_steady_rate():
    from corral_app.api.gate import Bucket

    clock = VirtualClock()
    bucket = Bucket(2, clock)
    clock.sleep(3600)
    assert [bucket.take() for _ in range(9)] == [0] * 8 + [0.5]
    clock.sleep(1)
    assert [bucket.take() for _ in range(3)] == [0, 0, 0.5]

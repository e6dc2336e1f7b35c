import threading

import pytest

from tests.fixtures.gateway import HELLO
from tests.fixtures.up import serving_api


@pytest.mark.slow
def test_metrics_keep_the_traffic_while_the_registry_is_down_or_hangs(rig, enter, monkeypatch):
    name, _ = enter("Hi.")
    traffic = f'corral_gateway_requests_total{{route="",submission="{name}"}} 1'

    def scrape():
        text = api.get("/metrics").raise_for_status().text
        assert traffic in text
        return "corral_registry_up 1" in text, "corral_registry_up 0" in text, "_gpus_" in text

    def rename(old, new):
        with rig.registry.database.engine.begin() as connection:
            connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    with serving_api() as api:
        api.post("/v1/chat/completions", json={"model": name, "messages": HELLO})
        rename("servers", "gone")
        assert scrape() == (False, True, False)
        rename("gone", "servers")
        assert scrape() == (True, False, True)

        readings, released = [], threading.Event()
        monkeypatch.setattr("corral_app.api.metrics.PATIENCE_SECONDS", 0.05)
        monkeypatch.setattr(
            "corral.registry.servers.Servers.in_use",
            lambda *_: readings.append(1) or (released.wait() and []),
        )
        assert [scrape(), scrape()] == [(False, True, False)] * 2
        released.set()
        assert len(readings) <= 1

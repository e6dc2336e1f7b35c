import asyncio
from datetime import timedelta

import pytest

from corral.analytics.fleet import fleet_report
from corral.analytics.usage import last_days, read_uses, usage_report
from corral.basics.errors import TransientError
from corral.basics.latency_buckets import bucket_of
from corral.registry.schema import attempts, now, servers
from corral.registry.usage import Totals, UsageKey, add_usage, read_usage
from corral_app.gateway import usage
from tests.fixtures.gateway import HELLO
from tests.fixtures.up import serving_api


@pytest.mark.slow
def test_requests_are_counted_by_token_and_route_and_outlast_a_restart(
    rig, enter, route_service, bearer
):
    ours, engine = enter("One two three.", 1, {"developer_uid": "al"})
    theirs, _ = enter("Four.", 1, {"developer_uid": "bo"})
    route_service.give(ours)
    site, al, _ = bearer("site", "app"), bearer("al"), bearer("unused")

    def ask(model, headers=None, **fields):
        body = {"model": model, "messages": HELLO, **fields}
        return api.post("/v1/chat/completions", json=body, headers=headers).status_code

    with serving_api() as api:
        assert [ask("story", site), ask("story", site, stream=True), ask(theirs)] == [200] * 3
    with serving_api() as api:
        assert ask("story", site) == ask(ours, al) == 200
        engine.fault = "error"
        assert ask(ours, al) >= 500

    def counts(headers=None, **query):
        groups = api.get("/usage", params=query, headers=headers).json()["groups"]
        return {
            each["name"]: (each["requests"], each["errors"], each["output_tokens"])
            for each in groups
            if each["requests"]
        }

    with serving_api() as api:
        assert counts(by="token") == {"site": (3, 0, 9), "al": (2, 1, 3), "": (1, 0, 1)}
        assert counts(by="route", submission_id=ours) == {"story": (3, 0, 9), "": (2, 1, 3)}
        assert counts(token="") == {theirs: (1, 0, 1)}
        assert counts(al) == {ours: (5, 1, 12)}
        assert theirs not in api.get(f"/usage?submission_id={theirs}", headers=al).text
        for query in ("by=token", "token=site"):
            assert api.get(f"/usage?{query}", headers=al).status_code == 403
    used = {each["name"]: bool(each["last_used_at"]) for each in rig.run("tokens", "list")}
    assert used == {"site": True, "al": True, "unused": False}


def test_gpu_hours_go_to_the_day_s_requests_by_their_tokens(database_url, rig):
    rig.changes = {"policy": {"gpu_hour_price": 2}}
    database, days = rig.registry.database, last_days(4)
    busy, _ = names = rig.submit(), rig.submit()
    for name in names:
        rig.join_on_paper(name)
        rig.mark_deployed(name)
    long_ago = now() - timedelta(days=9)
    database.write(servers.update().values(admitted_at=long_ago))
    database.write(attempts.update().values(joined_at=long_ago))
    quick, slow = {bucket_of(0.2): 9}, {bucket_of(8): 1}
    for route, token, totals in (
        ("story", "site", Totals(9, 0, 100, 50, quick)),
        ("story", "site", Totals(1, 0, 100, 50, slow)),
        ("", "al", Totals(2, 1, 60, 40)),
    ):
        add_usage(database, {UsageKey(days[1], busy, route, token): totals}, {})

    uses = [use for use in read_uses(rig.registry, days[0]) if use.day == days[1]]
    site, al, unasked = usage_report(uses, days, "token").groups
    assert [(it.name, it.gpu_hours, it.cost) for it in (site, al, unasked)] == [
        ("site", 9, 18),
        ("al", 3, 6),
        (None, 12, 24),
    ]
    assert 0.2 <= site.p50_seconds < 0.22 and 8 <= site.p95_seconds < 8.8
    assert al.p50_seconds is None
    assert [each.requests for each in usage_report(uses, days, "model").days] == [0, 12, 0, 0]
    report = {each.title: each.rows for each in fleet_report(rig.registry, 4)}
    assert [row[:2] for row in report["Usage by model"]] == [(busy, "12")]


def test_counts_wait_while_the_registry_is_down(rig, monkeypatch):
    def down(*_):
        raise TransientError("The registry cannot be used.")

    async def count_and_save():
        counter.note_request("model", "story", 1, None, has_failed=True)
        await counter.save()

    counter = usage.UsageCounter(rig.registry.database)
    with monkeypatch.context() as patch:
        patch.setattr(usage, "add_usage", down)
        asyncio.run(count_and_save())
    asyncio.run(count_and_save())
    assert sum(each.errors for each in read_usage(rig.registry.database).values()) == 2

"""What a token may see and call: private models, limits to routes, and end dates."""

from datetime import UTC, datetime, timedelta

import pytest

from corral.basics.errors import RefusedError
from corral.preflight.access import is_read_privately
from corral.registry.schema import now, submissions, tokens
from corral.spec.settings.storage import NO_TOKEN
from corral.spec.weight_sets import Merge, WeightSet
from tests.fixtures.gateway import HELLO
from tests.fixtures.up import serving_api
from tests.programs import wait_until

SAID = {"chat_history": [{"sender": "user", "message": "Hello"}]}


@pytest.fixture
def api(rig):
    with serving_api() as client:
        yield client


def ways_to(api, name, headers):
    return [
        api.post("/v1/chat/completions", json={"model": name, "messages": HELLO}, headers=headers),
        api.post("/v1/completions", json={"model": name, "prompt": "Hi"}, headers=headers),
        api.get(f"/v1/models/{name}", headers=headers),
        api.post(f"/models/{name}/chat", json=SAID, headers=headers),
    ]


def statuses(api, name, headers):
    return [each.status_code for each in ways_to(api, name, headers)]


@pytest.mark.slow
def test_a_private_model_looks_like_none_until_it_is_published_or_routed(
    api, rig, enter, bearer, route_service
):
    lenient = {"policy": {"arena": {"min_battles": 0}}}
    public, _ = enter("Public.", 1, **lenient)
    secret, engine = enter("Secret.", 1, {"developer_uid": "al"}, **lenient)
    rig.play(secret, public, won=3, lost=1)
    al, bo, app = bearer("al"), bearer("bo"), bearer("app", "app")
    assert api.post(f"/models/{secret}/unpublish", headers=al).json()["visibility"] == "private"

    def ranks(headers):
        standings = api.get("/leaderboard", headers=headers).json()
        return {each["submission_id"]: each["rank"] for each in standings}

    for stranger in (bo, app):
        assert secret not in api.get("/v1/models", headers=stranger).text
        assert ranks(stranger) == {public: 1}
        battle = api.post("/battles", json=SAID, headers=stranger)
        assert (battle.status_code, "Deployed: 1." in battle.text) == (409, True)
        missing = secret[:-1] + "9"  # Near enough to be suggested.
        told = [each.text.replace(missing, secret) for each in ways_to(api, missing, stranger)]
        assert [each.text for each in ways_to(api, secret, stranger)] == told
        assert statuses(api, secret, stranger) == [404] * 4
    assert not engine.requests
    for insider in (al, {}):
        assert statuses(api, secret, insider) == [200] * 4
        assert ranks(insider) == {secret: 1, public: 2}
        assert "Secret." in api.post("/battles", json=SAID, headers=insider).text

    def is_open():
        is_listed = secret in api.get("/v1/models", headers=app).text
        assert statuses(api, secret, app) == [200 if is_listed else 404] * 4
        assert (secret in ranks(bo)) == is_listed
        return is_listed

    route_service.give(secret)
    assert is_open()
    route_service.remove("story", "tester", "why")
    assert not is_open()
    api.post(f"/models/{secret}/publish", headers=al).raise_for_status()
    assert is_open()


def test_a_submission_is_hidden_until_preflight_settles_it_and_a_choice_stands(rig):
    from corral.registry.visibility import hidden_from

    first, second = (rig.submit({"developer_uid": "al"}) for _ in range(2))
    registry = rig.registry
    registry.database.write(submissions.update().values(visibility=None))  # As a developer's begin.
    assert hidden_from(registry.database, None) == {first, second}
    assert not hidden_from(registry.database, "al")
    registry.set_visibility(first, "private", "tester")
    for name in (first, second):
        registry.settle_visibility(name, "public")
    assert hidden_from(registry.database, "bo") == {first}


@pytest.mark.parametrize(
    ("repo", "base", "is_private"),
    [("a/b", "c/d", False), ("/models/b", "c/d", True), ("a/b", "s3://models/d", True)],
)
def test_a_granted_folder_or_bucket_is_private_also_as_a_base(repo, base, is_private):
    merge = Merge(base_repo=base, base_commit="0", files=())
    weights = WeightSet(repo=repo, commit="0", files=(), merge=merge)
    assert is_read_privately(weights, NO_TOKEN) == is_private


@pytest.mark.slow
def test_a_limited_token_calls_its_routes_and_nothing_else_until_it_expires(
    api, rig, enter, route_service
):
    name, _ = enter("Hi.")
    route_service.give(name), route_service.give(name, "other")
    asked = {"name": "app", "role": "app", "routes": ["story"], "expires_at": "2999-01-01"}
    made = api.post("/tokens", json=asked).json()
    assert made["expires_at"] == "2999-01-01T00:00:00Z"
    app = {"Authorization": f"Bearer {made['token']}"}

    assert [each["id"] for each in api.get("/v1/models", headers=app).json()["data"]] == ["story"]
    assert statuses(api, "story", app) == [200, 200, 200, 403]
    assert statuses(api, "other", app) == statuses(api, name, app) == [404, 404, 404, 403]
    assert api.post("/battles", json=SAID, headers=app).status_code == 403
    assert api.get("/leaderboard", headers=app).status_code == 403

    rig.registry.database.write(tokens.update().values(expires_at=now() - timedelta(seconds=1)))
    wait_until(lambda: "The token app expired at" in api.get("/v1/models", headers=app).text)
    assert statuses(api, "story", app) == [401] * 4
    assert "(expired)" in rig.shows("tokens", "list").stdout
    assert api.post("/tokens", json=asked).status_code == 201


@pytest.mark.parametrize(
    ("role", "limits", "problem"),
    [
        ("developer", {"routes": ["story"]}, "Only an app's"),
        ("app", {"routes": []}, "at least 1"),
        ("app", {"routes": ["acme_1_v1"]}, "name of a route"),
        ("app", {"expires_at": "2020-01-01"}, "would have expired"),
        ("app", {"expires_at": "01/02/2999"}, "expires_at: is not a time; write YYYY-MM-DD"),
        ("app", {"expires_at": "9999-12-31T23:59-05:00"}, "too far off"),
    ],
)
def test_limits_that_make_no_sense_make_no_token(rig, role, limits, problem):
    with pytest.raises(RefusedError, match=problem):
        rig.registry.tokens.create("al", role, "tester", **limits)
    assert rig.registry.tokens.all() == []


def test_an_end_keeps_its_time_zone(rig):
    rig.registry.tokens.create("al", "app", "tester", expires_at="2999-01-01T01:00+02:00")
    assert rig.registry.tokens.all()[0].expires_at == datetime(2998, 12, 31, 23, tzinfo=UTC)

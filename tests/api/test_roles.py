import re

import pytest

from tests.fixtures.gateway import HELLO
from tests.fixtures.up import serving_api
from tests.programs import wait_until
from tests.rig import TINY

pytestmark = pytest.mark.slow

# Every route, by the least role that may call it. A new route fails until it is listed.
ROUTES = {
    "app": """
        GET /healthz  GET /health  GET /  GET /arena  GET /me  GET /battles  GET /leaderboard
        POST /battles  POST /battles/{battle_id}/vote  POST /models/{submission_id}/chat
        POST /v1/chat/completions  POST /v1/completions  GET /v1/models  GET /v1/models/{model}
    """,
    "developer": """
        POST /models/submit  GET /models  GET /models/{submission_id}
        GET /models/{submission_id}/logs  GET /models/{submission_id}/replies  GET /usage
        POST /models/{submission_id}/redeploy  POST /models/{submission_id}/resubmit
        POST /models/{submission_id}/evaluate  POST /models/{submission_id}/deactivate
        POST /models/{submission_id}/teardown  GET /models/{submission_id}/report
        POST /models/{submission_id}/publish  POST /models/{submission_id}/unpublish
    """,
    "operator": """
        POST /models/{submission_id}/pin  POST /models/{submission_id}/unpin
        POST /models/{submission_id}/qualify  GET /models/{submission_id}/qualification
        POST /models/{submission_id}/scale  GET /servers  GET /metrics  GET /battles/export
        POST /models/{submission_id}/sleep  POST /models/{submission_id}/wake
        POST /models/{submission_id}/restart  GET /status  GET /prefect
        GET /routes  GET /routes/{route}  DELETE /routes/{route}
        POST /routes/{route}/promote  POST /routes/{route}/rollback
        GET /tokens  POST /tokens  DELETE /tokens/{name}  GET /backup  POST /restore
    """,
    "the Hub": "POST /webhooks/huggingface",
}
LEAST_ROLE = {
    route: role for role, text in ROUTES.items() for route in re.findall(r"(\w+) (/\S*)", text)
}


def test_every_route_against_every_role(api, bearer):
    paths = api.get("/openapi.json").json()["paths"]
    assert {(each.upper(), path) for path in paths for each in paths[path]} == set(LEAST_ROLE)
    roles = list(ROUTES)
    for role in roles[:3]:
        headers = bearer(role, role)
        for (method, path), least in LEAST_ROLE.items():
            status = api.request(method, re.sub(r"{\w+}", "x", path), headers=headers).status_code
            is_open = roles.index(role) >= roles.index(least)
            assert (status not in (401, 403)) == is_open, (role, method, path, status)
            assert status < 500, (role, method, path)


def test_another_s_submission_looks_like_a_missing_one_on_every_route(api, rig, enter, bearer):
    theirs, _ = enter("Theirs.", 1, {"developer_uid": "bo"})
    own, _ = enter("Mine.", 1, {"developer_uid": "al"})
    al, before = bearer("al"), rig.registry.record(theirs)
    for (method, path), least in LEAST_ROLE.items():
        if "{submission_id}" in path and least != "operator":
            other, missing = (
                api.request(method, path.format(submission_id=name), headers=al)
                for name in (theirs, "nothing")
            )
            assert (other.status_code, other.text.replace(theirs, "nothing")) == (404, missing.text)
    assert rig.registry.record(theirs) == before

    def ids(path, key="submission_id"):
        listed = api.get(path, headers=al).json()
        return [each[key] for each in (listed["data"] if key == "id" else listed)]

    assert ids("/models") == ids("/v1/models", "id") == [own]
    assert ids("/models?developer=bo") == []
    assert api.get(f"/models?after={theirs}", headers=al).status_code == 404
    assert set(ids("/leaderboard")) == {own, theirs}
    assert "generation_params" not in api.get("/leaderboard", headers=al).text
    for model, status in ((own, 200), (theirs, 404)):
        body = {"model": model, "messages": HELLO}
        assert api.post("/v1/chat/completions", json=body, headers=al).status_code == status


def test_a_developer_submits_under_their_own_name_with_keys_of_their_own(api, deployments, bearer):
    def submit(headers):
        body = {"model_repo": TINY, "developer_uid": "someone"}
        return api.post("/models/submit", json=body, headers=headers | {"Idempotency-Key": "k"})

    al, bo = bearer("al"), bearer("bo")
    first, again, other = submit(al), submit(al), submit(bo)
    assert "developer_uid" in first.headers["Warning"]
    assert [each.json()["developer_uid"] for each in (first, other)] == ["al", "bo"]
    name = first.json()["submission_id"]
    assert again.json()["submission_id"] == name != other.json()["submission_id"]
    copy = api.post(f"/models/{name}/resubmit", json={"developer_uid": "bo"}, headers=al)
    assert copy.json()["developer_uid"] == "al"
    history = api.post(f"/models/{name}/teardown", headers=al).json()["history"]
    assert [each["actor"] for each in history] == ["token al"] * 2


def test_a_developer_cannot_take_a_model_off_a_route(api, enter, route_service, bearer):
    name, _ = enter("Mine.", 1, {"developer_uid": "al"})
    route_service.give(name)
    forced = api.post(f"/models/{name}/teardown", json={"force": True}, headers=bearer("al"))
    assert (forced.status_code, route_service.record("story").stable) == (403, name)


def test_a_token_is_shown_once_kept_as_a_hash_and_stops_when_revoked(rig):
    token = rig.run("tokens", "create", "al", "--role", "developer")["token"]
    assert "already a token" in rig.shows("tokens", "create", "AL", "--role=app", status=2).stderr
    typo = rig.shows("tokens", "create", "shop", "--role=app", "--route=stroy")
    assert "There is no route stroy yet" in typo.stderr
    assert token not in rig.shows("tokens", "list", "--json").stdout
    assert not any(token.encode() in path.read_bytes() for path in rig.home.glob("registry.db*"))
    with serving_api() as api:

        def status(token):
            return api.get("/models", headers={"Authorization": f"Bearer {token}"}).status_code

        assert status(token) == 200
        rig.run("tokens", "revoke", "al")
        wait_until(lambda: status(token) == 401)
        anew = api.post("/tokens", json={"name": "al", "role": "developer"}).json()
        assert (status(anew["token"]), status(token)) == (200, 401)
        assert api.post("/tokens", json={"name": "a b", "role": "app"}).status_code == 422


def test_policy_limits_a_token_s_rate_and_no_other_s(rig, bearer):
    rig.adopt_policy(policy={"quotas": [{"name": "al", "requests_per_second": 0.001}]})
    al, bo = bearer("al", "app"), bearer("bo", "app")
    with serving_api() as api:
        first, second, *others = (api.get("/v1/models", headers=it) for it in (al, al, bo, bo))
    assert [each.status_code for each in (first, second, *others)] == [200, 429, 200, 200]
    assert "token al" in second.text
    assert int(second.headers["Retry-After"]) > 0


def test_a_quota_s_refusal_names_the_limit_and_binds_no_operator(api, rig, deployments, bearer):
    rig.save_blocks(policy={"quotas": [{"max_per_day": 1}]})
    al, body = bearer("al"), {"model_repo": TINY, "cluster": "test", "developer_uid": "al"}
    first, second = (api.post("/models/submit", json=body, headers=al) for _ in range(2))
    assert (first.status_code, second.status_code) == (202, 429)
    assert "max_per_day" in second.json()["error"]["message"]
    assert 80_000 < int(second.headers["Retry-After"]) <= 86_400
    assert api.post("/models/submit", json=body).status_code == 202

import pytest

from tests.fixtures.up import serving_api

pytestmark = pytest.mark.slow


@pytest.fixture
def api(rig, database_url):
    with serving_api() as client:
        yield client


def ids(reply):
    return [each["submission_id"] for each in reply.raise_for_status().json()]


def test_pages_add_up_to_the_whole_and_keep_their_filters(api, rig):
    names = [rig.submit({"developer_uid": "al" if n % 2 else "bo"}) for n in range(102)]
    assert ids(api.get("/models")) == names
    pages, path = [], "/models?developer=al&limit=17"
    while path:
        pages.append(ids(reply := api.get(path)))
        path = reply.links.get("next", {}).get("url")
    assert pages == [names[1::2][start : start + 17] for start in (0, 17, 34)]
    assert ids(api.get(f"/models?order=newest&after={names[3]}")) == names[2::-1]


def test_a_name_is_matched_as_text_in_any_case(api, rig):
    wanted, _ = rig.submit({"model_name": "100% Story"}), rig.submit({"model_name": "1000 stories"})
    assert ids(api.get("/models", params={"name": "0% sto"})) == [wanted]
    for filters in ({"name": "\0"}, {"developer": "\0"}, {"cluster": "' OR ''='"}):
        assert ids(api.get("/models", params=filters)) == []
    assert api.get("/models?limit=0").status_code == 422


def test_an_unknown_query_parameter_is_named(api):
    assert "staus, a%0Ab" in api.get("/models?staus=failed&limit=1&a%0Ab").headers["Warning"]
    assert "Warning" not in api.get("/models?status=failed").headers


def test_a_log_can_be_followed_and_remedies_name_routes(api, rig):
    name = rig.submit()
    for line in ("First.", f"Then run `corral redeploy {name}`."):
        rig.registry.journal.write(name, "INFO", line)
    [line] = api.get(f"/models/{name.replace('_', '-')}/logs?offset=1").json()
    assert line["message"] == f"Then run `corral redeploy {name}`."
    refusal = api.post(f"/models/{name}/deactivate").json()["error"]
    assert refusal["remedy"].startswith(f"POST /models/{name}/teardown")
    assert "`corral" not in api.get("/models/nothing").text

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

pytestmark = pytest.mark.slow


def test_edits_that_collide_in_prefect_s_database_all_succeed(prefect):
    from prefect.blocks.system import Secret

    Secret.register_type_and_schema()
    with httpx.Client(base_url=prefect.url, timeout=120) as client:
        kind = client.get("/block_types/slug/secret").json()
        [schema, *_] = prefect.find(
            "block_schemas", block_schemas={"block_type_id": {"any_": [kind["id"]]}}
        )
        ids = {"block_type_id": kind["id"], "block_schema_id": schema["id"]}

        def create_and_edit(number):
            block = {"name": f"busy-{number}", "data": {"value": "new"}, **ids}
            path = f"/block_documents/{client.post('/block_documents/', json=block).json()['id']}"
            edit = {"data": {"value": "edited"}}
            return [client.patch(path, json=edit).status_code for _ in range(5)]

        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(create_and_edit, range(4))) == [[204] * 5] * 4

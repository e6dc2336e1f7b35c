import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import httpx
import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def client(prefect):
    with httpx.Client(base_url=prefect.url, timeout=120) as client:
        yield client


@pytest.fixture
def create(prefect, client):
    """Saves a block as the UI does, with no second try, and returns its path."""
    from prefect.blocks.system import Secret

    Secret.register_type_and_schema()
    kind = client.get("/block_types/slug/secret").json()
    [schema, *_] = prefect.find(
        "block_schemas", block_schemas={"block_type_id": {"any_": [kind["id"]]}}
    )
    ids = {"block_type_id": kind["id"], "block_schema_id": schema["id"]}

    def create(name):
        block = {"name": name, "data": {"value": "new"}, **ids}
        reply = client.post("/block_documents/", json=block).raise_for_status()
        return f"/block_documents/{reply.json()['id']}"

    return create


def test_edits_that_collide_in_prefect_s_database_all_succeed(client, create):
    def create_and_edit(number):
        path, edit = create(f"busy-{number}"), {"data": {"value": "edited"}}
        return [client.patch(path, json=edit).status_code for _ in range(5)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(create_and_edit, range(4))) == [[204] * 5] * 4


def test_a_save_waits_for_a_slow_writer_while_reads_go_on(prefect, client, create):
    earlier = create("saved-before")
    with ThreadPoolExecutor() as pool:
        with closing(sqlite3.connect(prefect.folder / "prefect.db", timeout=60)) as writer:
            writer.execute("BEGIN IMMEDIATE")
            saving = pool.submit(create, "saved-meanwhile")
            assert not wait([saving], timeout=6).done
            assert client.get(earlier).json()["name"] == "saved-before"
        assert client.get(saving.result()).json()["name"] == "saved-meanwhile"

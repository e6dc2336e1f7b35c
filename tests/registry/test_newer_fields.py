"""During a rolling upgrade, an older Corral reads what a newer one has stored."""

import json

import psutil
import pytest
import sqlalchemy as sa

from corral.basics.clock import Deadline
from corral.clusters.local.processes import MARK, Mark, find, start, stop
from corral.registry.schema import metadata
from tests.programs import wait_until
from tests.rig import TINY

pytestmark = pytest.mark.slow

OPEN_MAPPINGS = ("percentiles", "failure_causes")


def with_new_fields(value):
    if isinstance(value, list):
        return [with_new_fields(each) for each in value]
    if not isinstance(value, dict):
        return value
    known = {
        key: each if key in OPEN_MAPPINGS else with_new_fields(each) for key, each in value.items()
    }
    return known | {"from_a_newer_corral": 1}


def add_fields_everywhere(rig):
    with rig.registry.database.writing() as connection:
        for table in metadata.sorted_tables:
            documents = [column.name for column in table.c if isinstance(column.type, sa.JSON)]
            for row in connection.execute(table.select()).mappings().all() if documents else ():
                key = {column.name: row[column.name] for column in table.primary_key}
                newer = {name: with_new_fields(row[name]) for name in documents}
                connection.execute(table.update().filter_by(**key).values(newer))
    for manifest in rig.home.rglob("corral-manifest.json"):
        manifest.write_text(json.dumps(with_new_fields(json.loads(manifest.read_text()))))


def test_unknown_fields_in_all_that_is_stored_stop_nothing(rig):
    rig.changes = {"policy": {"watch": [TINY], "reconcile": {"grace_seconds": 0}}}
    name = rig.deploy()
    before = rig.only_record()

    add_fields_everywhere(rig)

    assert rig.only_record() == before
    assert rig.reconcile() == []
    assert rig.run("leaderboard")[0]["submission_id"] == name
    assert rig.run("verify", name)["files"]
    rig.run("teardown", name)
    assert rig.leftovers() == []


def test_a_server_that_a_newer_corral_started_is_still_found():
    mark = Mark(
        kind="service", owner={"installation": "newer", "submission_id": "a", "attempt": "b"}
    )
    newer = f"{MARK}={json.dumps(with_new_fields(mark.model_dump()))}"
    process = start(mark, ["env", newer, "sleep", "600"], {"PATH": "/usr/bin:/bin"}, 2)
    try:
        wait_until(lambda: psutil.Process(process.pid).name() == "sleep")
        assert [each.pid for each in find(mark)] == [process.pid]
        assert stop(mark, Deadline(60))
    finally:
        process.kill()
        process.wait()

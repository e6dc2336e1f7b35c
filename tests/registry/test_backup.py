import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from corral.basics.errors import ConflictError, RefusedError
from corral.registry.backup import restore_backup, write_backup


@pytest.fixture
def file(tmp_path):
    return tmp_path / "a backup?#%.db"


def test_a_restore_goes_back_but_revives_no_token_and_reuses_no_id(rig, database_url, file):
    kept, registry = [rig.deploy_on_paper() for _ in range(2)], rig.registry
    rig.play(*kept, won=2, tied=1)
    registry.tokens.create("al", "developer", "tester")
    before = registry.records()
    write_backup(registry.database, file)
    newer = rig.submit()
    rig.teardown_on_paper(kept[0])
    registry.tokens.revoke("al", "tester")

    restored = restore_backup(registry.database, file)

    assert registry.records() == before
    assert [each.revoked_by for each in registry.tokens.all()] == ["tester"]
    assert rig.submit() not in (*kept, newer)
    assert file.stat().st_mode & 0o777 == 0o600
    restore_backup(registry.database, type(file)(restored.replaced_registry))
    assert registry.record(kept[0]).status == "torndown"


def test_a_backup_made_amid_writes_is_of_one_moment(rig, database_url, make_rig, file, tmp_path):
    rig.submit()
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(lambda: [rig.submit() for _ in range(40)])
        contents = write_backup(rig.registry.database, file)
        writing.result()
    other = make_rig(tmp_path / "other").registry

    restore_backup(other.database, file)

    assert other.installation == rig.registry.installation
    assert [len(each.history) for each in other.records()] == [1] * contents.submissions


def test_another_installation_s_live_models_are_not_overwritten(rig, make_rig, file, tmp_path):
    write_backup(make_rig(tmp_path / "other").registry.database, file)
    name = rig.deploy_on_paper()
    with pytest.raises(ConflictError, match=name):
        restore_backup(rig.registry.database, file)
    assert rig.only_record().status == "deployed"


def test_what_is_not_a_whole_backup_is_refused_and_changes_nothing(rig, file):
    rig.submit()
    write_backup(rig.registry.database, file)
    whole = file.read_bytes()
    for content in (b"", b"text", whole[: len(whole) // 2]):
        file.write_bytes(content)
        with pytest.raises(RefusedError, match="not a whole backup"):
            restore_backup(rig.registry.database, file)
    file.write_bytes(whole)
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version=2")
    with pytest.raises(RefusedError, match="newer Corral"):
        restore_backup(rig.registry.database, file)
    with pytest.raises(RefusedError, match="the registry itself"):
        write_backup(rig.registry.database, rig.home / "registry.db")
    assert rig.only_record().status == "pending"


@pytest.mark.slow
def test_after_a_restore_reconcile_shows_before_it_deletes(rig, file):
    rig.changes = {"policy": {"reconcile": {"grace_seconds": 0}}}
    rig.run("configure", rig.cluster_file())
    rig.teardown_on_paper(rig.submit(hub={"token": "a-secret-of-the-cluster"}))
    rig.run("backup", file)
    assert b"a-secret-of-the-cluster" not in file.read_bytes()
    rig.deploy_here()

    assert rig.run("restore", file)["clusters"] == ["test"]

    removals = ("remove_service", "remove_weights")
    assert rig.reconcile("--confirm") == [(each, "held") for each in removals]
    assert rig.running()
    assert rig.reconcile("--confirm") == [(each, "done") for each in removals]
    assert rig.running() == rig.stored() == []


@pytest.mark.slow
def test_a_backup_goes_out_and_back_in_over_http(api, rig):
    name = rig.submit()
    backup = api.get("/backup").content
    rig.submit()
    assert api.post("/restore", content=b"text").status_code == 422
    assert api.post("/restore", content=backup).json()["submissions"] == 1
    assert rig.only_record().submission_id == name

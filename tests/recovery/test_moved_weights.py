"""Weights are known by their digest, wherever they lie and however that place is spelt."""

import shutil
from pathlib import Path

import pytest

from tests.rig import TINY

pytestmark = pytest.mark.slow

NO_GRACE = {"policy": {"reconcile": {"grace_seconds": 0}}}


def shards_in(folder):
    return len(list(folder.rglob("*.safetensors")))


def test_a_moved_home_keeps_its_weights_and_serves_them_again(rig, make_rig, home):
    rig.changes = NO_GRACE
    name = rig.deploy()
    rig.run("deactivate", name)
    rig.close()
    moved = make_rig(home=home.rename(home.with_name("moved")))
    moved.hub.remove(TINY)

    assert moved.reconcile() == []

    record = moved.run("redeploy", name)
    assert shards_in(Path(record["weights_uri"].removeprefix("file://"))) == 1
    moved.run("teardown", name)
    assert moved.leftovers() == []


def test_weights_that_moved_with_their_store_outlive_another_user_and_are_found_there(
    rig, tmp_path
):
    old, new = tmp_path / "old", tmp_path / "new"
    rig.changes = NO_GRACE | {"store": {"url": str(old)}}
    name = rig.deploy()
    rig.run("deactivate", name)
    shutil.move(old, new)
    rig.changes = NO_GRACE | {"store": {"url": str(new)}}

    rig.run("teardown", rig.deploy())
    assert rig.reconcile() == []

    rig.hub.remove(TINY)
    assert rig.run("redeploy", name)["weights_uri"].startswith(new.as_uri())
    rig.run("teardown", name)
    assert (shards_in(new), old.exists()) == (0, False)

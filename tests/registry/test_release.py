"""Whose copy of a set may go, when several submissions have the same digest."""

import pytest

from corral.basics.clock import Deadline
from corral.basics.errors import TransientError
from corral.registry.release import release_weights


@pytest.fixture
def stage(rig):
    return lambda folder: rig.stage_on_paper(rig.submit(store={"url": str(folder)}))


@pytest.fixture
def tear_down(rig):
    def tear_down(name, add_secrets=lambda snapshot: snapshot.settings):
        ended = rig.lifecycle.retire(name, "torndown", "ana", "done")
        release_weights(rig.registry, ended, add_secrets, Deadline(60))

    return tear_down


def files_in(folder):
    return [path.name for path in folder.rglob("*") if path.is_file()]


def test_a_copy_goes_when_its_other_users_have_their_own(stage, tear_down, tmp_path):
    here, _ = stage(tmp_path / "here"), stage(tmp_path / "there")
    tear_down(here)
    assert (files_in(tmp_path / "here"), len(files_in(tmp_path / "there"))) == ([], 1)


def test_one_store_under_two_names_is_emptied_by_its_last_user(stage, tear_down, tmp_path):
    first, second = stage(tmp_path / "store"), stage(tmp_path / "alias")
    (tmp_path / "alias").rename(tmp_path / "set aside")
    (tmp_path / "alias").symlink_to(tmp_path / "store")
    tear_down(first)
    assert files_in(tmp_path / "store") == ["corral-manifest.json"]
    tear_down(second)
    assert files_in(tmp_path / "store") == []


def test_a_copy_stays_while_another_user_s_store_cannot_be_asked(stage, tear_down, tmp_path):
    here, _ = stage(tmp_path / "here"), stage(tmp_path / "there")

    def add_secrets(snapshot):
        if snapshot.settings.store.url.endswith("there"):
            raise TransientError("Its keys cannot be read.")
        return snapshot.settings

    tear_down(here, add_secrets)
    assert files_in(tmp_path / "here") == ["corral-manifest.json"]


def test_this_machine_s_cache_is_freed_though_the_store_s_keys_cannot_be_read(
    rig, stage, tear_down, tmp_path
):
    name = stage(tmp_path / "store")
    cache = rig.weights(rig.registry.attempt(name).plan).cached()
    cache.store.put(f"{cache.prefix}model.safetensors", memoryview(b"weights"))

    def add_secrets(snapshot):
        raise TransientError("Prefect is down.")

    with pytest.raises(TransientError):
        tear_down(name, add_secrets)
    assert files_in(rig.home / "cache") == []

"""What staging promises, on a folder and on MinIO."""

import math

import pytest

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError, RefusedError
from corral.spec.weight_sets import MANIFEST_NAME
from tests.fixtures.staging import MIB, REPO, model_files, noise
from tests.standins.hub import Virtual


def test_every_file_arrives_whatever_its_size(hub, stager):
    sizes = (0, 1, 8 * MIB, 8 * MIB + 1, 16 * MIB)
    files = {f"part/{size} é+#.safetensors": noise(size) for size in sizes} | {"empty.txt": b""}
    commit = hub.publish(REPO, files)
    weights, seen = stager.weights(), []

    staged = stager.stage(weights, on_progress=seen.append)

    assert stager.contents(weights) == files
    assert staged.bytes_total == staged.bytes_from_source == hub.bytes_served == sum(sizes)
    assert stager.stored(weights).manifest().commit == commit
    assert sorted(stager.left_behind(weights)) == sorted([*files, MANIFEST_NAME])
    assert set(hub.resolves.values()) == {1}
    assert seen[-1].bytes_done == seen[-1].bytes_total == sum(sizes)


def test_known_weights_move_nothing_even_under_another_name(hub, stager):
    hub.publish(REPO, model_files(100))
    hub.publish("other/fork", model_files(100))
    first = stager.stage(stager.weights())
    hub.served.clear()

    second = stager.stage(stager.weights("other/fork"))

    assert (second.uri, second.bytes_total) == (first.uri, first.bytes_total)
    assert second.bytes_from_source == second.bytes_copied == hub.bytes_served == 0


def test_a_new_revision_copies_its_unchanged_files_inside_the_store(hub, stager):
    hub.publish(REPO, model_files(1000))
    old = stager.weights()
    stager.stage(old)
    files = {"config.json": b"{}", "renamed.safetensors": noise(1000)}
    hub.publish(REPO, files)
    new = stager.weights()
    hub.served.clear()

    staged = stager.stage(new)
    stager.stored(old).delete(Deadline(60))

    assert (staged.bytes_copied, staged.bytes_from_source) == (1000, 2)
    assert hub.served == {"config.json": 2}
    assert stager.contents(new) == files


def test_a_damaged_neighbour_is_not_copied(hub, stager):
    hub.publish(REPO, model_files(1000))
    old = stager.stored(stager.weights())
    stager.stage(stager.weights())
    old.store.put(old.prefix + "model.safetensors", memoryview(noise(1000, seed=9)))
    hub.publish(REPO, files := model_files(1000) | {"config.json": b"{}"})

    assert stager.stage(stager.weights()).bytes_copied == 0
    assert stager.contents(stager.weights()) == files


def test_another_installations_weights_are_neither_adopted_nor_copied(hub, stager):
    hub.publish(REPO, model_files(100))
    stager.stage(stager.weights(), "theirs")

    staged = stager.stage(stager.weights(), "ours")

    assert staged.bytes_from_source == staged.bytes_total


def test_a_rerun_keeps_finished_files_but_trusts_none_by_its_size(hub, stager):
    hub.publish(REPO, files := {"a.safetensors": noise(1000), "b.safetensors": noise(2000)})
    weights = stager.weights()
    stager.stage(weights)
    stored = stager.stored(weights)
    stored.store.delete([stored.prefix + MANIFEST_NAME])
    stored.store.put(stored.prefix + "b.safetensors", memoryview(noise(2000, seed=9)))

    assert stager.stage(weights).bytes_from_source == 2000
    assert stager.contents(weights) == files


def test_a_published_set_that_lost_a_file_gets_only_that_file_again(hub, stager):
    hub.publish(REPO, files := model_files(1000))
    weights = stager.weights()
    stager.stage(weights)
    stored = stager.stored(weights)
    stored.store.delete([stored.prefix + "model.safetensors"])

    assert stager.stage(weights).bytes_from_source == 1000
    assert stager.contents(weights) == files


@pytest.mark.parametrize("size", [1000, 20 * MIB])
def test_the_slower_of_two_stagers_succeeds_though_its_upload_is_aborted(hub, stager, size):
    hub.publish(REPO, files := {"model.safetensors": noise(size)})
    weights, overtaken = stager.weights(), []

    def let_another_finish(progress):
        if not overtaken:
            overtaken.append(stager.stage(weights))

    slower = stager.stage(weights, on_progress=let_another_finish)

    assert slower.uri == overtaken[0].uri
    assert stager.contents(weights) == files
    assert "unfinished" not in stager.left_behind(weights)
    stored = stager.stored(weights)
    assert stored.rehash(weights.files) == (list(stored.manifest().files), [])


def test_a_flipped_byte_from_the_hub_costs_one_more_read_of_that_file(hub, stager):
    hub.publish(REPO, files := model_files())
    hub.faults.add("flip", on=f"file model.safetensors {8 * MIB}")
    weights, seen = stager.weights(), []

    stager.stage(weights, on_progress=seen.append)

    assert stager.contents(weights) == files
    assert hub.served == {"model.safetensors": 40 * MIB, "config.json": len(files["config.json"])}
    assert seen[-1].bytes_done == seen[-1].bytes_total


@pytest.mark.parametrize(("name", "size"), [("config.json", 100), ("model.safetensors", 9 * MIB)])
def test_bytes_that_stay_corrupt_are_never_stored(hub, stager, name, size):
    hub.publish(REPO, {name: noise(size), "good.txt": b"good"})
    hub.faults.add("flip", on=f"file {name} 0", times=math.inf)

    with pytest.raises(PermanentError, match=f"{name} does not match its hash"):
        stager.stage(stager.weights())

    assert stager.left_behind(stager.weights()) == ["good.txt"]


def test_a_branch_that_moves_between_attempts_does_not_mix_two_commits(hub, stager):
    hub.publish(REPO, first := model_files(1000))
    pinned = stager.weights()
    hub.faults.add(404, on="resolve model.safetensors")
    with pytest.raises(PermanentError, match="status 404"):
        stager.stage(pinned)
    hub.publish(REPO, second := model_files(1000, seed=1))

    stager.stage(pinned)
    stager.stage(stager.weights())

    assert stager.contents(pinned) == first
    assert stager.contents(stager.weights()) == second


@pytest.mark.parametrize(
    "name", ["../x.json", "a/../../x", "/etc/x", "a\\..\\x", "a\nb", "a//b", MANIFEST_NAME]
)
def test_a_name_that_escapes_its_folder_is_refused_before_anything_is_written(
    hub, to_folder, tmp_path, name
):
    hub.publish(REPO, model_files(100) | {name: b"x"})

    with pytest.raises(RefusedError, match="escape their folder"):
        to_folder.stage(to_folder.weights())

    assert hub.bytes_served == 0
    assert list(tmp_path.iterdir()) == []


def test_weights_larger_than_the_disk_fail_before_a_byte_is_read(hub, to_folder):
    hub.publish(REPO, {"model.safetensors": Virtual(b"", 2**55)})

    with pytest.raises(PermanentError, match="too full: the weights need"):
        to_folder.stage(to_folder.weights())

    assert hub.bytes_served == 0

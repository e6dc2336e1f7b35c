"""A stored set: verifying, fetching, listing and deleting it."""

import json
import os
from datetime import UTC, datetime, timedelta

import pytest

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError, RefusedError, TransientError
from corral.spec.settings.storage import StoreSettings
from corral.spec.weight_sets import MANIFEST_NAME
from corral.weights.stored import StoredSet, stored_digests
from tests.fixtures.staging import REPO, model_files, noise

DIGEST = "0" * 64


def staged_set(hub, stager, installation="ours", size=1000):
    hub.publish(REPO, model_files(size) | {"extra/note.txt": b"note"})
    stager.stage(stager.weights(), installation)
    return stager.stored(stager.weights(), installation)


def test_verify_finds_a_loss_by_size_and_a_changed_byte_only_in_full(hub, stager):
    stored = staged_set(hub, stager)
    manifest = stored.manifest()
    assert stored.verify(manifest, full=True) == {}
    stored.store.delete([stored.prefix + "config.json"])
    stored.store.put(stored.prefix + "extra/note.txt", memoryview(b"no"))
    stored.store.put(stored.prefix + "model.safetensors", memoryview(noise(1000, seed=9)))

    by_size = {"config.json": "missing", "extra/note.txt": "2 bytes instead of 4"}
    assert stored.verify(manifest) == by_size
    assert stored.verify(manifest, full=True) == by_size | {
        "model.safetensors": "content does not match its hash"
    }


def test_deletion_takes_unfinished_uploads_and_spares_every_neighbour(hub, stager):
    stored = staged_set(hub, stager)
    neighbours = [staged_set(hub, stager, "ours-too"), staged_set(hub, stager, size=999)]
    look_alike = stored.prefix.removesuffix("/") + "-backup/file"
    stored.store.put(look_alike, memoryview(b"kept"))
    stored.store.begin(stored.prefix + "deep/unfinished", stored.manifest().files[0])

    assert [stored.delete(Deadline(60)), stored.delete(Deadline(60))] == [4, 0]

    assert stored.store.entries(stored.prefix) == stored.store.unfinished(stored.prefix) == []
    assert [other.verify(other.manifest(), full=True) for other in neighbours] == [{}, {}]
    assert stored.store.read(look_alike) == b"kept"


def test_an_aborted_manifest_fails_only_if_nobody_else_published(hub, to_folder, monkeypatch):
    stored = staged_set(hub, to_folder)
    manifest = stored.manifest()
    monkeypatch.setattr(os, "fsync", lambda _: stored.store.abort_unfinished(stored.prefix))

    stored.publish(manifest)

    assert stored.manifest() == manifest
    stored.store.delete([stored.prefix + MANIFEST_NAME])
    with pytest.raises(TransientError):
        stored.publish(manifest)


def test_deletion_leaves_no_empty_folder(hub, to_folder, tmp_path):
    stored = staged_set(hub, to_folder)
    (stored.local_path / "left/by/a/kill").mkdir(parents=True)

    stored.delete(Deadline(60))

    assert list((tmp_path / "store").iterdir()) == []


@pytest.mark.slow
def test_a_half_deleted_set_does_not_pass_for_a_whole_one(hub, to_bucket, proxy):
    stored = staged_set(hub, to_bucket)
    proxy.faults.add(403, on=r"\?delete", after=1, code="AccessDenied")

    with pytest.raises(PermanentError, match="AccessDenied"):
        stored.delete(Deadline(60))

    assert stored.manifest() is None
    assert stored.delete(Deadline(60)) == 3


def test_the_listing_has_whole_partial_and_unfinished_sets_of_one_installation(hub, stager):
    whole = staged_set(hub, stager)
    staged_set(hub, stager, "theirs", size=999)
    whole.store.put(f"ours/weights/{'1' * 64}/file", memoryview(b"partial"))
    whole.store.begin(f"ours/weights/{'2' * 64}/file", whole.manifest().files[0])
    whole.store.put("ours/weights/not-a-digest/file", memoryview(b"not ours"))

    written = stored_digests(stager.settings, "ours")

    assert set(written) == {whole.digest, "1" * 64, "2" * 64}
    assert all(abs(datetime.now(UTC) - at) < timedelta(hours=1) for at in written.values())


@pytest.mark.slow
def test_the_model_cache_is_filled_once_and_cleared_without_touching_the_bucket(
    hub, to_bucket, proxy, home
):
    stored = staged_set(hub, to_bucket, size=9 * 2**20)

    stored.fetch(Deadline(60))
    stored.fetch(Deadline(60))

    assert (stored.local_path / "model.safetensors").read_bytes() == noise(9 * 2**20)
    assert proxy.count("GET .*model.safetensors") == 1
    stored.cached().delete(Deadline(60))
    assert list((home / "cache").iterdir()) == []
    assert stored.verify(stored.manifest()) == {}


@pytest.mark.slow
def test_damaged_weights_never_reach_the_model_cache(hub, to_bucket):
    stored = staged_set(hub, to_bucket)
    stored.store.put(stored.prefix + "model.safetensors", memoryview(noise(1000, seed=9)))

    with pytest.raises(PermanentError, match="does not match its hash"):
        stored.fetch(Deadline(60))

    assert not (stored.local_path / "model.safetensors").exists()


def test_a_folder_is_served_in_place_and_is_no_cache(hub, to_folder):
    stored = staged_set(hub, to_folder)

    stored.fetch(Deadline(60))
    stored.cached().delete(Deadline(60))

    assert stored.uri == f"{stored.local_path.as_uri()}/"
    assert (stored.local_path / "model.safetensors").read_bytes() == noise(1000)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2, "new": True}, "A newer Corral"),
        ({"version": "x"}, "is damaged"),
        ({"digest": DIGEST}, "is damaged"),
        ({"files": [{"name": "../x", "size": 1, "algorithm": "sha256", "hash": ""}]}, "is damaged"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_not_followed(hub, to_folder, change, message):
    stored = staged_set(hub, to_folder)
    path = stored.local_path / MANIFEST_NAME
    path.write_text(json.dumps(json.loads(path.read_text()) | change))

    with pytest.raises(PermanentError, match=message):
        stored.manifest()


def test_a_manifest_of_version_1_still_opens(tmp_path):
    stored = StoredSet(StoreSettings(url=str(tmp_path)), "ours", DIGEST)
    stored.local_path.mkdir(parents=True)
    (stored.local_path / MANIFEST_NAME).write_text(
        f'{{"version": 1, "digest": "{DIGEST}", "repo": "a/b", "commit": "c", "recipe": null,'
        ' "files": [{"name": "x", "size": 3, "algorithm": "git-sha1", "hash": "h"}]}'
    )

    assert stored.manifest().bytes_total == 3


@pytest.mark.parametrize(("installation", "digest"), [("..", DIGEST), ("", DIGEST), ("ours", "")])
def test_no_set_can_stand_for_a_wider_prefix(installation, digest):
    with pytest.raises(RefusedError):
        StoredSet(StoreSettings(), installation, digest)


def test_a_set_has_one_uri_however_its_store_is_reached():
    inside, outside = (
        StoredSet(StoreSettings(url=url, endpoint=endpoint), "ours", DIGEST)
        for url, endpoint in [("s3://models/", "http://minio.test"), ("s3://models", "")]
    )

    assert inside.uri == outside.uri == f"s3://models/ours/weights/{DIGEST}/"

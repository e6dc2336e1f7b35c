"""Every staged file gets BLAKE3 hashes of its parts, however it reached its set."""

import json

import pytest
from blake3 import blake3
from hypothesis import given
from hypothesis import strategies as st

from corral.basics.errors import TransientError
from corral.spec import part_hashes
from corral.spec.part_hashes import PartHasher
from corral.spec.weight_sets import MANIFEST_NAME
from tests.fixtures.staging import MIB, REPO, as_an_older_release_stored_it, model_files, noise

FILES = model_files(1000) | {"empty.txt": b""}


def expected(content, part_bytes=32 * MIB):
    starts = range(0, len(content) or 1, part_bytes)
    return tuple(blake3(content[at : at + part_bytes]).hexdigest() for at in starts)


def assert_has_part_hashes(stored):
    for file in stored.manifest().files:
        assert file.blake3_parts == expected(stored.read(file.name))


def staged(hub, stager, files=FILES):
    hub.publish(REPO, files)
    stager.stage(stager.weights())
    return stager.stored(stager.weights())


@given(st.lists(st.binary(max_size=12)))
def test_the_hashes_do_not_depend_on_how_the_bytes_are_cut(chunks):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(part_hashes, "HASHED_PART_BYTES", 4)
        hasher = PartHasher()
        for chunk in chunks:
            hasher.update(memoryview(chunk))

    assert hasher.hexdigests() == expected(b"".join(chunks), 4)


def test_parts_are_32_mib_in_a_manifest_that_older_pods_can_read(hub, to_folder):
    stored = staged(hub, to_folder, model_files(32 * MIB + 1))

    document = json.loads((stored.local_path / MANIFEST_NAME).read_text())
    assert document["version"] == 1
    parts = [file.pop("blake3_parts") for file in document["files"]]
    assert tuple(parts[1]) == expected(noise(32 * MIB + 1))
    assert document["files"] == to_folder.weights().model_dump(mode="json")["files"]


@pytest.mark.parametrize("neighbour", ["new", "older", "unpublished"])
def test_only_a_file_whose_hashes_nobody_has_is_read_back(hub, stager, neighbour, caplog):
    caplog.set_level("INFO")
    first = staged(hub, stager)
    if neighbour == "older":
        as_an_older_release_stored_it(first)
    if neighbour == "unpublished":
        first.store.delete([first.prefix + MANIFEST_NAME])
    hub.served.clear()

    second = staged(hub, stager, FILES if neighbour == "unpublished" else FILES | {"a.txt": b"a"})

    assert_has_part_hashes(second)
    assert "model.safetensors" not in hub.served
    assert ("Hashing" in caplog.text) == (neighbour != "new")


@pytest.mark.slow
def test_a_kept_object_that_has_rotted_is_not_vouched_for(hub, to_bucket):
    stored = staged(hub, to_bucket)
    file = stored.manifest().files[-1]
    stored.store.delete([stored.prefix + MANIFEST_NAME])
    stored.store.put(stored.prefix + file.name, memoryview(bytes(file.size)), file)

    with pytest.raises(TransientError, match=r"held damaged files:\n  model\.safetensors"):
        to_bucket.stage(to_bucket.weights())

    assert to_bucket.stage(to_bucket.weights()).bytes_from_source == file.size
    assert to_bucket.contents(to_bucket.weights()) == FILES


def test_a_full_verification_gives_an_older_set_its_hashes(hub, stager):
    stored = staged(hub, stager)
    new = stored.manifest()
    older = as_an_older_release_stored_it(stored)

    assert stored.verify(older) == {}
    assert stored.manifest() == older != new
    assert stored.verify(older, full=True) == {}
    assert stored.manifest() == new


def test_an_older_set_that_is_damaged_or_unpublished_gets_none(hub, to_folder):
    stored = staged(hub, to_folder)
    older = as_an_older_release_stored_it(stored)
    path = stored.local_path / "model.safetensors"
    path.write_bytes(bytes(1000))
    assert list(stored.verify(older, full=True)) == ["model.safetensors"]
    assert stored.manifest() == older

    path.write_bytes(FILES["model.safetensors"])
    stored.store.delete([stored.prefix + MANIFEST_NAME])
    assert stored.verify(older, full=True) == {}
    assert stored.manifest() is None


@pytest.mark.slow
def test_an_older_set_verifies_with_a_key_that_only_reads(hub, to_bucket, proxy, caplog):
    stored = staged(hub, to_bucket)
    older = as_an_older_release_stored_it(stored)
    proxy.faults.add(403, on="PUT", code="AccessDenied")

    assert stored.verify(older, full=True) == {}

    assert stored.manifest() == older
    assert "Cannot add BLAKE3 hashes" in caplog.text

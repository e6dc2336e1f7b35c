"""From a store to a folder: whole, verified, resumable, and while the upload is still going."""

import math
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from corral.basics.clock import Deadline
from corral.basics.errors import DeadlineError, PermanentError, RefusedError
from corral.spec import part_hashes
from corral.spec.weight_sets import MANIFEST_NAME, PARTIAL_PREFIX, WeightFile
from corral.weights import to_disk
from corral.weights.fetching import fetch_set
from tests.deadlines import once, patiently
from tests.fixtures.staging import MIB, REPO, as_an_older_release_stored_it, noise
from tests.standins.clock import VirtualClock

FILES = {
    "config.json": b"{}",
    "empty.txt": b"",
    "extra/note.txt": b"note",
    "a.safetensors": noise(3 * MIB + 5),
    "b.safetensors": noise(9 * MIB, seed=1),
}


@pytest.fixture(autouse=True)
def _short_spans(monkeypatch):
    """So that small files, too, arrive over several connections and out of order."""
    for module in (part_hashes, to_disk):
        monkeypatch.setattr(module, "HASHED_PART_BYTES", MIB + 1)


@pytest.fixture(params=["new", "older"])
def staged_by_any_release(request, hub, stager):
    stored = staged(hub, stager)
    if request.param == "older":
        as_an_older_release_stored_it(stored)
    return stored


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


def planned(hub, stager, files=FILES):
    hub.publish(REPO, files)
    return stager.stored(stager.weights())


def staged(hub, stager, files=FILES):
    stored = planned(hub, stager, files)
    stager.stage(stager.weights())
    return stored


def fetch(stored, folder, deadline=None, **options):
    source = type(stored.settings)(**stored.settings.model_dump() | {"url": stored.uri})
    return fetch_set(
        source, folder, deadline or Deadline(math.inf, clock=VirtualClock()), **options
    )


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def assert_whole(folder):
    found = contents(folder)
    assert found.pop(MANIFEST_NAME)
    assert found == FILES


@pytest.mark.parametrize("connections", [1, 5])
def test_a_set_arrives_whole(staged_by_any_release, folder, connections):
    seen = []
    fetched = fetch(staged_by_any_release, folder, connections=connections, on_progress=seen.append)

    assert_whole(folder)
    assert fetched.bytes_total == fetched.bytes_fetched == sum(map(len, FILES.values()))
    assert str(seen[-1]).startswith("Fetched 12.0 MiB of 12.0 MiB (100%)")


def test_a_second_run_keeps_what_is_right_and_replaces_what_only_looks_so(
    staged_by_any_release, folder
):
    stored = staged_by_any_release
    fetch(stored, folder)
    (folder / "a.safetensors").write_bytes(bytes(len(FILES["a.safetensors"])))
    (folder / "extra" / f"{PARTIAL_PREFIX}of-a-killed-run").write_bytes(b"half")

    assert fetch(stored, folder).bytes_fetched == len(FILES["a.safetensors"])

    assert_whole(folder)


@pytest.mark.parametrize("at", [0, 9 * MIB - 1])
def test_a_damaged_file_never_gets_its_name_and_the_set_no_manifest(
    staged_by_any_release, folder, at
):
    stored, content = staged_by_any_release, bytearray(FILES["b.safetensors"])
    content[at] ^= 1
    stored.store.put(stored.prefix + "b.safetensors", memoryview(content))

    with pytest.raises(PermanentError, match=r"b\.safetensors does not match its hash"):
        fetch(stored, folder)

    assert contents(folder).keys() == FILES.keys() - {"b.safetensors"}


@pytest.mark.parametrize("kept", [slice(-1), slice(None, None, -1)], ids=["too few", "reversed"])
def test_every_part_must_have_its_own_hash(hub, to_folder, folder, kept):
    stored = staged(hub, to_folder, {"a.safetensors": FILES["a.safetensors"]})
    manifest = stored.manifest()
    [file] = manifest.files
    stored.publish(manifest.replace(files=(file.replace(blake3_parts=file.blake3_parts[kept]),)))

    with pytest.raises(PermanentError, match="does not match its hash"):
        fetch(stored, folder)

    assert stored.verify(stored.manifest(), full=True) == {}
    assert stored.manifest() == manifest


def test_a_set_that_is_not_whole_is_named_before_anything_is_made(hub, stager, folder):
    stored = staged(hub, stager)
    stored.store.delete([stored.prefix + "a.safetensors"])
    with pytest.raises(PermanentError, match=r"a\.safetensors: missing"):
        fetch(stored, folder)
    stored.store.delete([stored.prefix + MANIFEST_NAME])
    with pytest.raises(PermanentError, match="There are no weights at"):
        fetch(stored, folder)
    assert not folder.exists()


def test_a_folder_with_other_weights_or_the_set_s_own_is_refused(hub, to_folder, folder):
    fetch(first := staged(hub, to_folder), folder)
    other = staged(hub, to_folder, FILES | {"config.json": b"[]"})

    with pytest.raises(RefusedError, match="holds other weights"):
        fetch(other, folder, wait_seconds=5)
    with pytest.raises(RefusedError, match="is the set itself"):
        fetch(first, first.local_path)

    assert_whole(folder)


@pytest.mark.parametrize("options", [{}, {"wait_seconds": 5, "expected_bytes": 12 * MIB}])
def test_a_small_disk_is_found_before_any_byte_moves(hub, to_folder, folder, monkeypatch, options):
    stored = (planned if options else staged)(hub, to_folder)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10 * MIB))

    with pytest.raises(PermanentError, match=r"need 12.0 MiB, and 10.0 MiB is free"):
        fetch(stored, folder, **options)

    assert contents(folder) == {}


def test_each_file_is_taken_as_it_is_completed_and_the_manifest_comes_last(hub, stager, folder):
    stored, first_is_taken, seen = planned(hub, stager), threading.Event(), set()
    hub.faults.add("call", on="file b.safetensors", action=lambda: first_is_taken.wait(120))

    def note():
        seen.update(path.name for path in folder.iterdir())
        first_is_taken.set()

    with ThreadPoolExecutor() as pool:
        staging = pool.submit(stager.stage, stager.weights())
        deadline = patiently(once((folder / "a.safetensors").exists, note))
        fetched = fetch(stored, folder, deadline, wait_seconds=200)
        staging.result()

    assert "a.safetensors" in seen
    assert not seen & {"b.safetensors", MANIFEST_NAME}
    assert fetched.bytes_fetched == fetched.bytes_total
    assert_whole(folder)


def test_the_manifest_overrules_what_was_taken_early(hub, stager, folder, tmp_path):
    stored = planned(hub, stager)
    stored.store.prepare(0)
    for name in ("a.safetensors", "stray.safetensors"):
        (tmp_path / name).write_bytes(b"from another try")
        stored.store.put(
            stored.prefix + name, memoryview(b"from another try"), WeightFile.at(tmp_path, name)
        )

    def are_taken():
        return all((folder / name).exists() for name in ("a.safetensors", "stray.safetensors"))

    upload = once(are_taken, lambda: stager.stage(stager.weights()))
    fetch(stored, folder, patiently(upload), wait_seconds=200)

    assert_whole(folder)


def test_the_wait_ends(hub, stager, folder):
    with pytest.raises(DeadlineError, match="after 30 s of waiting for the upload to"):
        fetch(planned(hub, stager), folder, wait_seconds=30)


def test_two_runs_into_one_folder_take_turns(hub, to_folder, folder):
    stored = staged(hub, to_folder)
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(fetch, stored, folder, patiently()) for _ in range(2)]
    assert sorted(run.result().bytes_fetched for run in runs) == [0, runs[0].result().bytes_total]
    assert_whole(folder)


@pytest.mark.slow
class TestBucket:
    @pytest.mark.parametrize("kind", ["lose-answer", "cut-answer", "flip-answer", 503])
    def test_a_fault_on_the_way_is_survived(self, hub, to_bucket, proxy, folder, kind):
        stored = staged(hub, to_bucket)
        fault = proxy.faults.add(kind, on="GET .*b.safetensors", times=2, code="SlowDown")

        fetch(stored, folder, connections=2)

        assert fault.hits == 2
        assert_whole(folder)

    def test_a_waiting_fetch_outlasts_an_outage_of_the_store(self, hub, to_bucket, proxy, folder):
        stored = staged(hub, to_bucket)
        proxy.faults.add(503, on="GET", times=35, code="SlowDown")

        fetch(stored, folder, wait_seconds=3600)

        assert_whole(folder)

    def test_wrong_keys_end_the_wait_at_once(self, hub, to_bucket, folder, monkeypatch):
        stored = planned(hub, to_bucket)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-right-one")

        with pytest.raises(PermanentError, match="rejects the credentials"):
            fetch(stored, folder, wait_seconds=3600)

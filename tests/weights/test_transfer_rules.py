"""The pure decisions of staging."""

import posixpath

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from corral.basics.progress import MIB, Progress
from corral.basics.threads import Pool
from corral.spec.settings.storage import StoreSettings
from corral.spec.weight_sets import WeightFile, is_safe_name
from corral.weights.stores.folder import FolderStore
from corral.weights.transfer import part_bytes_for, source_in, transfer
from corral.weights.workers import count_processes, share_out
from tests.fixtures.staging import noise


@given(st.integers(0, 5 * 2**40))
def test_parts_keep_to_the_limits_of_s3(size):
    part = part_bytes_for(size)

    assert 5 * MIB <= part <= 5 * 2**30
    assert part * 10_000 >= size


@given(st.lists(st.integers(0, 10**10), min_size=1), st.integers(1, 8))
def test_shares_hold_every_file_once_and_differ_by_at_most_one_file(sizes, processes):
    files = [
        WeightFile(name=str(n), size=size, algorithm="sha256", hash="")
        for n, size in enumerate(sizes)
    ]

    shares = share_out(files, processes)

    totals = [sum(file.size for file in share) for share in shares]
    assert sorted(file.name for share in shares for file in share) == sorted(f.name for f in files)
    assert all(shares)
    assert max(totals) - min(totals) <= max(sizes)


@pytest.mark.parametrize(
    ("settings", "gib", "cores", "processes"),
    [
        ({}, 100, 2, 1),
        ({}, 100, 4, 2),
        ({}, 100, 64, 2),
        ({"buffer_mib": 192}, 100, 64, 3),
        ({}, 0, 64, 1),
        ({"buffer_mib": 2048}, 100, 16, 8),
        ({"processes": 5}, 0, 1, 5),
    ],
)
def test_processes_follow_cores_memory_and_size(settings, gib, cores, processes):
    assert count_processes(StoreSettings(**settings), gib * 2**30, cores) == processes


@given(st.text("./\\a\0~", max_size=8))
def test_a_safe_name_stays_in_its_folder(name):
    if is_safe_name(name):
        assert posixpath.normpath(posixpath.join("/set", name)) == f"/set/{name}"


@given(st.integers(0, 10**13), st.integers(1, 10**13), st.floats(0, 1e10))
def test_the_pipeline_gets_the_percentage_that_people_see(done, more, rate):
    progress = Progress(done, done + more, rate)

    assert progress.percent == 100 * done // (done + more)
    assert f"({progress.percent}%)" in str(progress)


def test_progress_says_bytes_rate_and_time_left():
    assert str(Progress(2**30, 2**40, 2**30)) == (
        "Staged 1.0 GiB of 1.0 TiB (0%) at 1.0 GiB/s, 17 min left."
    )


@pytest.mark.parametrize(
    "url", ["s3://", "s3:/models", "S3://models", "gs://models", "s3://models/a/../b", "a\0b"]
)
def test_a_mistyped_bucket_is_not_taken_for_a_folder(url):
    with pytest.raises(ValidationError, match="must be a folder or s3://"):
        StoreSettings(url=url)


@pytest.mark.parametrize("url", ["my store", " ./my store/ ", "~/my store", "file://{}/my%20store"])
def test_a_folder_is_made_absolute_however_it_is_written(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))

    assert StoreSettings(url=url.format(tmp_path)).url == str(tmp_path / "my store")


@pytest.mark.parametrize(("buffer_mib", "order"), [(128, "zaaabbbccc"), (256, "zabababccc")])
def test_files_move_in_order_and_several_at_once_if_the_buffer_allows(
    tmp_path, monkeypatch, buffer_mib, order
):
    content, parts = noise(17 * MIB), []
    for name in "cab":
        (tmp_path / name).write_bytes(content)
    (tmp_path / "z").write_bytes(b"small")
    submit = Pool.submit

    def note(pool, job, *arguments):
        if job.__name__ == "_read":
            parts.append(arguments[0].of.file.name)
        submit(pool, job, *arguments)

    monkeypatch.setattr(Pool, "submit", note)
    store, files = FolderStore(tmp_path), [WeightFile.at(tmp_path, name) for name in "cabz"]
    transfer(files, source_in(store, ""), store, "copy/", buffer_mib)

    assert "".join(parts) == order
    assert all(store.holds(f"copy/{file.name}", file) for file in files)

"""What the Hub, a folder and a bucket all promise."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import pytest

from corral.basics.clock import Deadline
from corral.basics.errors import ChangedError, NotFoundError, PermanentError, RefusedError
from tests.fixtures.sources import files_in
from tests.fixtures.staging import MIB, model_files, noise
from tests.standins.shapes import SMALL, repository

WEIGHTS = "model.safetensors"


@pytest.fixture
def pin(to_folder):
    return lambda repo, revision="main": to_folder.sources().pin(repo, revision)


def test_it_lists_sizes_and_reads_any_range(place, pin):
    place.write(model_files(1000) | {"empty.txt": b""})
    source = pin(place.repo)

    assert {name: file.size for name, file in source.files.items()} == {
        "config.json": 23,
        "empty.txt": 0,
        WEIGHTS: 1000,
    }
    assert source.read(WEIGHTS) == noise(1000)
    assert source.read(WEIGHTS, 990, 50) == noise(1000)[990:]
    assert source.read("empty.txt") == b""


def test_a_commit_pins_the_same_files_again_and_new_weights_make_a_new_one(place, pin):
    place.write(model_files(1000))
    first = pin(place.repo).snapshot
    assert pin(place.repo).snapshot == pin(place.repo, first.commit).snapshot == first

    place.write({WEIGHTS: noise(1000, seed=1)})

    assert pin(place.repo).snapshot.commit != first.commit
    with suppress(ChangedError):
        assert pin(place.repo, first.commit).snapshot == first


@pytest.mark.parametrize("size", [10, 1000, 2000])
def test_a_read_never_gives_other_bytes_than_were_pinned(place, pin, size):
    place.write(model_files(1000))
    source = pin(place.repo)

    place.write({WEIGHTS: noise(size, seed=1)})

    with suppress(ChangedError):
        assert source.read(WEIGHTS, 500, 100) == noise(1000)[500:600]


def test_a_missing_model_and_a_missing_revision_are_named(place, pin):
    with pytest.raises(NotFoundError) as refusal:
        pin(place.repo)
    assert place.repo in refusal.value.message
    place.write(model_files(10))
    with pytest.raises(NotFoundError, match="has no revision v2"):
        pin(place.repo, "v2")


def test_it_is_staged_under_the_hashes_of_its_content_and_only_once(place, stager):
    place.write(files := model_files(9 * MIB))
    weights = stager.weights(place.repo)

    first, second = stager.stage(weights), stager.stage(stager.weights(place.repo))

    stored = stager.stored(weights)
    assert stager.contents(weights) == files
    assert stored.verify(stored.manifest(), full=True) == {}
    assert (
        stored.store.describe(stored.prefix + WEIGHTS).hash
        == hashlib.sha256(files[WEIGHTS]).hexdigest()
    )
    assert (first.bytes_from_source, second.bytes_from_source) == (first.bytes_total, 0)
    stored.delete(Deadline(60))
    assert stager.weights(place.repo) == weights, "the source is as it was"


def test_preflight_plans_the_same_model_from_anywhere(place, rig, tiny_folder):
    place.write(tiny_folder)
    plan, usual = rig.plan(place.repo), rig.plan()
    assert plan.checkpoint == usual.checkpoint
    assert [file.name for file in plan.weights.files] == sorted(files_in(tiny_folder))


class TestWithoutCommits:
    def test_content_that_the_store_has_is_shared(self, unversioned, on_hub, to_folder):
        on_hub.write(model_files(1000))
        unversioned.write(model_files(1000) | {"config.json": b"{}"})
        to_folder.stage(to_folder.weights(on_hub.repo))

        staged = to_folder.stage(to_folder.weights(unversioned.repo))

        assert (staged.bytes_copied, staged.bytes_from_source) == (1000, 2)

    @pytest.mark.parametrize("name", [WEIGHTS, "config.json"])
    @pytest.mark.parametrize("verb", ["Hashed", "Staged"])
    def test_a_change_while_staging_fails_it_and_leaves_nothing(
        self, unversioned, to_folder, verb, name
    ):
        unversioned.write(files := model_files(1000))
        weights, changes = to_folder.weights(unversioned.repo), [{name: files[name][::-1]}]

        def change_once(progress):
            if progress.verb == verb and changes:
                unversioned.write(changes.pop())

        with pytest.raises(ChangedError, match="has changed since it was pinned"):
            to_folder.stage(weights, on_progress=change_once)
        assert to_folder.left_behind(weights) == []

    def test_a_change_after_preflight_fails_the_uploader(self, unversioned, rig, tiny_folder):
        unversioned.write(tiny_folder)
        plan = rig.plan(unversioned.repo)
        unversioned.write({"generation_config.json": b"{}"})

        with pytest.raises(PermanentError, match="has changed since it was pinned"):
            rig.upload(plan)
        assert rig.stored() == []

    def test_a_trainers_logs_and_checkpoints_are_no_change(self, unversioned, pin):
        unversioned.write(model_files(10))
        commit = pin(unversioned.repo).snapshot.commit

        names = ("train.log", "trainer_state.json", f"checkpoint-9/{WEIGHTS}")
        unversioned.write(dict.fromkeys(names, b"{}"))

        assert pin(unversioned.repo).snapshot.commit == commit

    def test_a_run_with_only_checkpoints_names_them(self, unversioned, pin):
        unversioned.write({f"checkpoint-9/{WEIGHTS}": b"x", "train.log": b"x"})
        with pytest.raises(RefusedError, match="top level") as refusal:
            pin(unversioned.repo)
        assert "checkpoint-9" in refusal.value.remedy

    def test_several_processes_can_move_it(self, unversioned, to_folder):
        unversioned.write(files := model_files(1000))
        to_folder.settings = to_folder.settings.model_copy(update={"processes": 2})
        to_folder.stage(weights := to_folder.weights(unversioned.repo))
        assert to_folder.contents(weights) == files


def test_every_file_that_is_served_is_part_of_a_folders_commit(in_folder, to_folder):
    config = SMALL | {"auto_map": {"AutoModelForCausalLM": "modeling.Model"}}
    names = (
        "generation_config.json video_preprocessor_config.json chat_template.jinja tekken.json "
        "chat_template.json special_tokens_map.json added_tokens.json vocab.txt merges.txt "
        "a.model b.tiktoken modeling.py hf_quant_config.json"
    )
    files = {
        n: b.encode() if isinstance(b, str) else b.head
        for n, b in repository(config, shards=2).items()
    }
    in_folder.write(files := files | dict.fromkeys(names.split(), b"{}"))
    commits = {to_folder.chosen(in_folder.repo).commit}

    for file in to_folder.chosen(in_folder.repo).files:
        in_folder.write({file.name: files[file.name] + b" "})
        commits.add(to_folder.chosen(in_folder.repo).commit)

    assert len(commits) == len(files) + 1


def test_folders_that_look_alike_are_not_taken_for_each_other(to_folder, tmp_path):
    digests = set()
    for seed, name in enumerate(("a", "b", "b")):
        (tmp_path / name).mkdir(exist_ok=True)
        (path := tmp_path / name / WEIGHTS).write_bytes(noise(100, seed))
        os.utime(path, (0, 0))
        to_folder.stage(weights := to_folder.weights(path.parent))
        digests.add(weights.digest)
    assert len(digests) == 3


def test_stored_weights_are_no_link_to_their_folder(in_folder, to_folder):
    in_folder.write(files := model_files(100))
    to_folder.stage(weights := to_folder.weights(in_folder.repo))
    in_folder.write(model_files(100, seed=1))
    assert to_folder.contents(weights) == files


def test_a_pipe_or_a_broken_link_is_not_a_file(in_folder, pin):
    in_folder.write({"config.json": b"{}"})
    os.mkfifo(Path(in_folder.repo, WEIGHTS))
    Path(in_folder.repo, "tokenizer.json").symlink_to("gone")
    assert list(pin(in_folder.repo).files) == ["config.json"]

"""Retention tears down only what its source would give again."""

import shutil
from datetime import timedelta

import pytest

from corral.arena.review import review
from corral.registry.schema import now
from tests.rig import TINY
from tests.standins.adapters import write_adapter


def make_inactive(rig, repo, **changes):
    name = rig.submit(repo, **changes)
    plan = rig.plan(repo, submission_id=name, attempt=rig.owner(name).attempt)
    rig.registry.save_plan(plan, "file:///weights")
    rig.lifecycle.retire(rig.mark_deployed(name), "inactive", "tester", "done")
    return name


def outcomes(rig):
    return [each.outcome for each in review(rig.registry, now() + timedelta(days=31))]


def is_spared(outcome):
    return outcome.startswith("spared: its weights may be the last copy. ")


@pytest.mark.parametrize("loss", ["removed", "rewritten", "gated", "base removed"])
def test_what_the_hub_no_longer_gives_is_spared(rig, tmp_path, loss):
    is_adapter = loss == "base removed"
    make_inactive(rig, str(write_adapter(tmp_path / "adapter", TINY)) if is_adapter else TINY)
    rig.hub.publish(TINY, {"README.md": b"The branch has moved on."})
    assert outcomes(rig) == ["teardown"]

    if loss == "gated":
        rig.hub.publish(TINY, {}, access="gated")
    else:
        rig.hub.remove(TINY)
    if loss == "rewritten":
        rig.hub.publish(TINY, {"model.safetensors": b"another history"})

    [outcome] = outcomes(rig)
    assert is_spared(outcome)
    assert TINY in outcome


@pytest.mark.parametrize("loss", ["removed", "overwritten"])
def test_a_lost_folder_is_spared_and_takes_no_other_s_turn(rig, tmp_path, loss):
    one_a_run = {"policy": {"arena": {"retirement": {"max_per_run": 1}}}}
    folders = [write_adapter(tmp_path / name, TINY) for name in "ab"]
    folders.sort(key=lambda folder: make_inactive(rig, str(folder), **one_a_run))  # In turn.
    assert outcomes(rig) == ["teardown", "spared: this run has reached its cap of 1"]

    if loss == "removed":
        shutil.rmtree(folders[0])
    else:
        (folders[0] / "adapter_model.safetensors").write_bytes(b"a later checkpoint")

    first, second = outcomes(rig)
    assert is_spared(first)
    assert second == "teardown"

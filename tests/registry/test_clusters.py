import pytest

from corral.basics.errors import RefusedError
from corral.registry.attempt import SettingsSnapshot
from corral.spec.settings.cluster import LOCAL, read_cluster_file
from corral.spec.submission import Submission
from tests.programs import ROOT


def pins(*names):
    return {"arena": {"retirement": {"pinned": names}}}


def test_a_file_is_followed_again_once_the_saved_cluster_is_gone(database_url, rig):
    def pinned():
        return rig.registry.clusters.policies()["test"].arena.retirement.pinned

    rig.adopt_policy(policy=pins("saved"))
    rig.submit(policy=pins("ignored"))
    rig.registry.clusters.note_unsaved("test")
    assert pinned() == ("saved",)
    rig.submit(policy=pins("from a file"))
    assert pinned() == ("from a file",)


def test_a_file_named_local_does_not_govern_what_was_deployed_to_the_built_in_one(rig):
    built_in = SettingsSnapshot.of(LOCAL, from_blocks=True)
    owner = rig.lifecycle.submit(Submission(model_repo="a/b"), built_in, "me").owner
    rig.submit(name="local", policy={"family_friendly": {"minimum_score": 0.99}})
    assert rig.registry.attempt(owner.submission_id).effective_settings.settings == LOCAL


def test_a_cluster_that_cannot_use_a_model_s_old_store_is_refused_for_it():
    kserve = read_cluster_file(ROOT / "examples" / "cluster-h200.yaml")
    now, before = (SettingsSnapshot.of(each, from_blocks=True) for each in (kserve, LOCAL))
    with pytest.raises(RefusedError, match="s3://"):
        now.with_store_of(before)

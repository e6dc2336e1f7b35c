"""What a confined submission, such as one over HTTP, may read."""

import pytest

from corral.basics.errors import ChangedError, OutOfBoundsError
from corral.preflight.origins import require_within_bounds
from corral.sources.factory import Sources
from corral.spec.submission import Submission
from tests.standins.adapters import write_adapter
from tests.standins.models import tiny_model

A_SET = f"0a1b/weights/{'0' * 64}"


@pytest.fixture
def root(rig, tmp_path):
    rig.changes = {"policy": {"source_roots": [str(tmp_path / "runs"), "s3://runs/team/"]}}
    return tiny_model(tmp_path / "runs/story").parent


def assert_refused(rig, model, cause="does not lead to a place", **fields):
    """Both when it is submitted and by Preflight."""
    fields |= {"model_repo": str(model), "confined": True}
    with pytest.raises(OutOfBoundsError, match=cause):
        require_within_bounds(Submission(**fields), rig.settings)
    with pytest.raises(OutOfBoundsError, match=cause):
        rig.plan(fields)


def test_a_root_admits_what_is_under_it_and_links_that_stay_there(rig, root):
    (root / "latest").symlink_to("story")
    (root / "story/config.json").rename(root / "blob")
    (root / "story/config.json").symlink_to("../blob")
    assert rig.plan({"model_repo": str(root / "latest"), "confined": True}).weights.files
    require_within_bounds(Submission(model_repo="s3://runs/team/story"), rig.settings)


def test_no_root_admits_nothing(rig, tiny_folder):
    assert_refused(rig, tiny_folder)


@pytest.mark.parametrize(
    "model",
    ["{root}-2/story", "{root}/../other", "/", "s3://runs/team-2", "s3://runs", "s3://other/team"],
)
def test_a_place_beside_a_root_is_refused_whether_it_exists_or_not(rig, root, model):
    assert_refused(rig, model.format(root=root))


@pytest.mark.parametrize("name", ["config.json", "gone.json"])
def test_a_link_does_not_lead_out(rig, root, tiny_folder, name):
    (root / "elsewhere").symlink_to(tiny_folder)
    (root / "story/config.json").unlink()
    (root / "story/config.json").symlink_to(tiny_folder / name)
    assert_refused(rig, root / "elsewhere")
    assert_refused(rig, root / "story")


def test_a_link_that_is_turned_after_preflight_is_not_followed(rig, root, tiny_folder):
    (root / "latest").symlink_to("story")
    plan = rig.plan({"model_repo": str(root / "latest"), "confined": True})
    (root / "latest").unlink()
    (root / "latest").symlink_to(tiny_folder)
    with pytest.raises(ChangedError):
        Sources.of(rig.settings).at(plan.weights.origins[0]).read("config.json")


def test_a_base_is_held_to_the_roots_too(rig, root, tiny_folder):
    assert_refused(rig, write_adapter(root / "named", tiny_folder))
    assert_refused(
        rig, write_adapter(root / "given", "acme/tiny"), base_model_repo=str(tiny_folder)
    )
    rig.hub.publish("acme/adapter", root / "named")
    with pytest.raises(OutOfBoundsError):
        rig.plan({"model_repo": "acme/adapter", "confined": True})


def test_no_root_opens_corrals_own_places(rig, tmp_path):
    roots = {"source_roots": ["/", "s3://runs"]}
    rig.changes = {"policy": roots, "store": {"url": "s3://runs/store/"}}
    for model in (rig.home / "cache", "s3://runs/store/x", tmp_path / "other-store" / A_SET):
        assert_refused(rig, model, "own store or home")


def test_even_an_operator_cannot_serve_from_a_set_that_corral_may_delete(rig, tmp_path):
    with pytest.raises(OutOfBoundsError, match="own store or home"):
        rig.plan(str(tiny_model(rig.home / "store" / A_SET)))
    assert rig.plan(str(tiny_model(tmp_path / A_SET.replace("0a1b", "standalone")))).weights.files

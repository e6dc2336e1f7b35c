from pathlib import Path

import httpx
import pytest

from corral.basics.documents import merged
from corral.basics.errors import NotFoundError, PermanentError, RefusedError
from corral.registry.attempt import SettingsSnapshot
from corral.spec.settings.cluster import LOCAL, ClusterSettings, read_cluster_file
from tests.daemons import http

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect")]

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", ["quick", "h200"])
def test_a_saved_cluster_loads_as_its_file_reads(name):
    from blocks.saved import load_cluster, save_cluster

    settings = read_cluster_file(EXAMPLES / f"cluster-{name}.yaml")
    save_cluster(settings)
    assert load_cluster(name) == settings


def test_local_is_built_in_and_an_unknown_name_lists_the_known():
    from blocks.saved import load_cluster

    assert load_cluster("local") == LOCAL
    with pytest.raises(NotFoundError, match=r"There are: .*local"):
        load_cluster("../nowhere")


def test_an_edited_block_gives_an_attempt_its_secret_but_nothing_else():
    from blocks.cluster import HubBlock, StoreBlock
    from blocks.saved import load_cluster, save_cluster, with_secrets

    settings = ClusterSettings(name="edited", store={"url": "s3://first"})
    save_cluster(settings)
    HubBlock(token="entered-in-the-ui").save("edited", overwrite=True)
    save_cluster(settings)
    snapshot = SettingsSnapshot.of(load_cluster("edited"), from_blocks=True)
    StoreBlock(url="s3://second").save("edited", overwrite=True)

    assert load_cluster("edited").store.url == "s3://second"
    assert with_secrets(snapshot).store.url == "s3://first"
    assert with_secrets(snapshot).hub.token.get_secret_value() == "entered-in-the-ui"


def test_an_invalid_edit_blocks_neither_cleanup_nor_reconcile_nor_its_own_repair(prefect, rig):
    from blocks.cluster import PolicyBlock
    from blocks.saved import load_cluster, save_cluster, with_secrets
    from flows.reconcile import reconcile

    settings = ClusterSettings(name="spoilt", hub={"token": "entered-in-the-ui"})
    save_cluster(settings)
    rig.submit(name="spoilt")
    rig.adopt_policy(name="spoilt")
    block_id = PolicyBlock.load("spoilt")._block_document_id
    edit = {"data": {"family_friendly": {"judge": {"kind": "guard"}}}, "merge_existing_data": False}
    http.patch(f"{prefect.url}/block_documents/{block_id}", json=edit).raise_for_status()
    with pytest.raises(RefusedError, match="family_friendly"):
        load_cluster("spoilt")

    assert with_secrets(SettingsSnapshot.of(settings, from_blocks=True)) == settings
    [problem] = reconcile(dry_run=True, return_state=True).result(raise_on_failure=False).problems
    assert "spoilt" in problem
    save_cluster(ClusterSettings(name="spoilt"))
    assert load_cluster("spoilt") == settings


def test_a_block_from_a_newer_corral_is_refused():
    from blocks.cluster import FORMAT, HubBlock
    from blocks.saved import load_cluster, save_cluster

    save_cluster(ClusterSettings(name="newer"))
    HubBlock(version=FORMAT + 1).save("newer", overwrite=True)
    with pytest.raises(PermanentError, match="Upgrade Corral"):
        load_cluster("newer")


@pytest.fixture
def edit(prefect):
    """Saves a block as the editor does: all that it was shown, masks and parts too, changed."""

    def edit(kind, name, **changes):
        path = f"{prefect.url}/block_types/slug/corral-{kind}/block_documents/name/{name}"
        shown = http.get(path).raise_for_status().json()
        body = {"data": merged(shown["data"], changes), "merge_existing_data": False}
        http.patch(f"{prefect.url}/block_documents/{shown['id']}", json=body).raise_for_status()
        return shown["id"]

    return edit


def pinning(*pinned):
    return {"arena": {"retirement": {"pinned": pinned}}}


def test_a_cluster_that_lost_its_links_follows_the_blocks_of_its_name(edit):
    from blocks.saved import load_cluster, save_cluster

    save_cluster(ClusterSettings(name="detached", hub={"token": "a-token"}))
    edit("cluster", "detached", gpu_budget=4)
    edit("policy", "detached", **pinning("a_v1"))
    edit("store", "detached", url="s3://moved")
    fields = {"name": "detached", "hub": {"token": "a-token"}}

    assert load_cluster("detached") == ClusterSettings(
        **fields, gpu_budget=4, policy=pinning("a_v1"), store={"url": "s3://moved"}
    )
    save_cluster(ClusterSettings(name="detached"))
    assert load_cluster("detached") == ClusterSettings(**fields)


@pytest.mark.parametrize("seen_at", ["a read", "a start"])
def test_a_link_to_another_name_outlasts_a_save_until_it_is_replaced(edit, seen_at):
    from blocks.editor import renew_forms
    from blocks.saved import load_cluster, save_cluster

    def pinned():
        return load_cluster("borrower").policy.arena.retirement.pinned

    own = ClusterSettings(name="borrower", policy=pinning("own_v1"))
    save_cluster(own)
    save_cluster(ClusterSettings(name="lender"))
    link = {"$ref": {"block_document_id": edit("policy", "lender", **pinning("lent_v1"))}}
    edit("cluster", "borrower", policy=link)
    if seen_at == "a read":
        assert pinned() == ("lent_v1",)
    else:
        renew_forms()

    edit("cluster", "borrower", gpu_budget=4)
    edit("policy", "lender", **pinning("lent_v2"))
    assert pinned() == ("lent_v2",)

    save_cluster(own)
    edit("cluster", "borrower", gpu_budget=4)
    assert pinned() == ("own_v1",)


def test_with_no_block_to_follow_the_editor_s_copy_stands_but_its_masks_are_no_secrets(edit):
    from blocks.cluster import HubBlock
    from blocks.saved import load_cluster, save_cluster

    hub = {"endpoint": "http://hub.invalid"}
    save_cluster(ClusterSettings(name="copied", hub=hub))
    edit("cluster", "copied")
    HubBlock.delete("copied")

    assert load_cluster("copied") == ClusterSettings(name="copied", hub=hub)


def test_format_1_is_migrated_once_and_a_later_choice_of_its_values_stands(edit, prefect):
    from blocks.editor import renew_forms
    from blocks.saved import load_cluster, save_cluster

    def stored_image():
        path = f"{prefect.url}/block_types/slug/corral-cluster/block_documents/name/first"
        return httpx.get(path).json()["data"]["kserve"]["image"]

    others = {"kserve": {"replicas": 2}, "policy": {"preflight": {"concurrency": 3}}}
    settings = ClusterSettings(name="first", hub={"token": "a-token"}, **others)
    listed = {"formats": {"local": ["fp8", "int8", "w4a16", "w8a16"]}}
    save_cluster(settings)
    assert stored_image() == ""
    kserve = {"image": "corral:0.1.0", "weights_loading": "initializer"}
    edit("cluster", "first", version=1, kserve=kserve)
    edit("policy", "first", version=1, preflight=listed)
    edit("hub", "first", version=1)
    assert load_cluster("first") == settings

    renew_forms()
    assert (load_cluster("first"), stored_image()) == (settings, "")
    edit("policy", "first", preflight=listed)
    renew_forms()
    assert list(load_cluster("first").policy.preflight.formats.local) == listed["formats"]["local"]


def test_unknown_fields_are_ignored_at_any_depth_but_wrong_values_are_refused(edit):
    from blocks.saved import load_cluster, save_cluster

    settings = ClusterSettings(name="novel", policy={"watch": ["acme/tiny"]})
    save_cluster(settings)
    for kind in ("hub", "store", "cluster"):
        edit(kind, "novel", novel=1)
    watch = [{"model_repo": "acme/tiny", "novel": 1}]
    edit("policy", "novel", novel={"shares": [0.5]}, stress={"novel": 1}, watch=watch)
    assert load_cluster("novel") == settings

    edit("policy", "novel", stress={"requests": 0})
    with pytest.raises(RefusedError, match="has a problem") as refusal:
        load_cluster("novel")
    assert "policy.stress.requests" in str(refusal.value)


@pytest.mark.parametrize(
    ("version", "safety", "kind"),
    [
        (1, {"judge": {"kind": "embedded", "threshold": 0.5}}, "encoder"),
        (2, {"judge": {"kind": "embedded", "threshold": None}, "other_judges": []}, "encoder"),
        (2, {"judge": {"kind": None, "threshold": 0.2}}, "embedded"),
        (2, {"judge": {"kind": "embedded"}, "other_judges": [{"kind": "guard"}]}, "embedded"),
        (2, {"judge": {"kind": "guard"}}, "guard"),
        (3, {"judge": {"kind": "embedded"}}, "embedded"),
    ],
)
def test_a_saved_policy_keeps_the_word_model_only_where_it_was_chosen(version, safety, kind):
    from blocks.cluster import migration_of

    saved = {"version": version, "family_friendly": safety}
    after = (saved | migration_of(saved))["family_friendly"]
    assert after == safety | {"judge": safety["judge"] | {"kind": kind}}

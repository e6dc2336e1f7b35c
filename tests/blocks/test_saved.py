from pathlib import Path

import httpx
import pytest

from corral.errors import NotFoundError, PermanentError, RefusedError
from corral.settings import LOCAL, ClusterSettings, read_cluster_file
from corral.submissions.attempt import SettingsSnapshot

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
    httpx.patch(f"{prefect.url}/block_documents/{block_id}", json=edit).raise_for_status()
    with pytest.raises(RefusedError, match="family_friendly"):
        load_cluster("spoilt")

    assert with_secrets(SettingsSnapshot.of(settings, from_blocks=True)) == settings
    [problem] = reconcile(dry_run=True, return_state=True).result(raise_on_failure=False).problems
    assert "spoilt" in problem
    save_cluster(ClusterSettings(name="spoilt"))
    assert load_cluster("spoilt") == settings


def test_a_block_from_a_newer_corral_is_refused():
    from blocks.cluster import ClusterBlock, HubBlock
    from blocks.saved import load_cluster, save_cluster

    save_cluster(ClusterSettings(name="newer"))
    HubBlock(version=2).save("newer", overwrite=True)
    try:
        with pytest.raises(PermanentError, match="Upgrade Corral"):
            load_cluster("newer")
    finally:
        ClusterBlock.delete("newer")

"""What earlier releases stored must still open. Never edit a folder of tests/data/formats.

When a stored format changes, add a folder: `sqlite3 registry.db .dump` of a registry with these
four submissions, one weight manifest, and the data of a cluster's four block documents.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from corral.analytics.history import gpu_use_table
from corral.arena.leaderboard import refresh_leaderboard
from corral.registry.presentation import full_report
from corral.spec.plan import Cache
from corral.spec.settings.hardware import Formats
from corral.spec.settings.kserve import KServeSettings
from corral.spec.settings.storage import StoreSettings
from corral.spec.weight_sets import MANIFEST_NAME
from corral.weights.stored import StoredSet

FORMATS = sorted(Path(__file__).with_name("data").glob("formats/*"))


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def rig(make_rig, release, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript((release / "registry.sql").read_text())
    return make_rig(database_url=f"sqlite:///{tmp_path / 'old.db'}")


def test_an_old_registry_opens_with_all_that_it_held_and_goes_on_working(rig):
    registry, lifecycle = rig.registry, rig.lifecycle
    deployed, inactive, failed, torndown = records = registry.records()

    assert [each.status for each in records] == ["deployed", "inactive", "failed", "torndown"]
    assert (deployed.family_friendly_score, deployed.stress is not None) == (1, True)
    assert failed.error.stage == "StressChecker"
    assert [each.status for each in torndown.history] == ["pending", "deployed", "torndown"]
    assert [each.num_battles for each in refresh_leaderboard(registry)] == [3, 3]
    for record in records:
        assert full_report(record, registry.attempt(record.submission_id))
        assert registry.journal.lines(record.submission_id)
    old = registry.attempt(inactive.submission_id)
    assert lifecycle.redeploy(inactive.submission_id, old.initial_settings, "me").plan == old.plan
    assert lifecycle.submit(
        old.submission, old.initial_settings, "me"
    ).owner.submission_id.endswith("_v5")


def test_an_old_submission_keeps_its_settings_and_leaves_none_to_the_model(rig):
    record = rig.registry.records()[0]
    plan = rig.registry.attempt(record.submission_id).plan
    for params in (record.generation_params, plan.submission.generation_params):
        assert None not in dict(params).values()
        assert (params.stopping_words, params.repetition_penalty) == (("\n",), 1)
    assert plan.submission.asks_for_formatting


def test_old_rows_are_brought_up_to_date_once(rig):
    record = rig.registry.records()[0]
    attempt = rig.registry.attempt(record.submission_id)
    assert record.family_friendly.produced_by.weights == attempt.plan.weights.digest
    assert attempt.plan.checkpoint.shape.caches == (Cache(count=1, heads=2, head_values=128),)
    assert attempt.evaluations == ("scored",)
    use = gpu_use_table(rig.registry)
    states = [rig.registry.servers.get(each).state for each in use["server_id"]]
    assert states == ["ready", "stopped", "stopped", "stopped"]
    assert use["gpu_hours"].min() > 0


def test_the_old_defaults_in_snapshots_become_today_s(rig):
    attempts = rig.registry.attempts()
    assert len(attempts) >= 4
    for snapshot in (
        each for it in attempts for each in (it.initial_settings, it.current_settings)
    ):
        assert snapshot.settings.kserve.image == KServeSettings().image
        assert snapshot.settings.policy.preflight.formats == Formats()


def test_an_old_plan_still_finds_its_weights_and_their_manifest_opens(release, rig, tmp_path):
    registry = rig.registry
    record = registry.records()[0]
    attempt = registry.attempt(record.submission_id)
    where = registry.installation, attempt.plan.weights.digest
    uri = StoredSet(attempt.initial_settings.settings.store, *where).uri
    assert uri == record.weights_uri
    assert record.submission_id in registry.references.users(attempt.plan.weights.digest)
    stored = StoredSet(StoreSettings(url=str(tmp_path)), *where)
    stored.local_path.mkdir(parents=True)
    (stored.local_path / MANIFEST_NAME).write_bytes((release / "manifest.json").read_bytes())

    assert stored.manifest().files == attempt.plan.weights.files


@pytest.mark.slow
def test_old_blocks_load_with_their_values_and_secrets(release, prefect):
    from prefect import get_client
    from prefect.client.schemas.actions import BlockDocumentCreate

    from blocks.cluster import ClusterBlock, HubBlock, PolicyBlock, StoreBlock
    from blocks.saved import load_cluster

    documents, references = json.loads((release / "blocks.json").read_text()), {}
    kinds = {"hub": HubBlock, "store": StoreBlock, "policy": PolicyBlock, "cluster": ClusterBlock}
    ClusterBlock.register_type_and_schema()
    with get_client(sync_client=True) as client:
        for key, kind in kinds.items():
            document = BlockDocumentCreate(
                name="old",
                data=documents[key] | (references if key == "cluster" else {}),
                block_schema_id=kind._block_schema_id,
                block_type_id=kind._block_type_id,
            )
            saved = client.create_block_document(document)
            references[key] = {"$ref": {"block_document_id": str(saved.id)}}

    settings = load_cluster("old")

    assert (settings.kind, settings.gpu.vendor, settings.gpu_budget) == ("kserve", "nvidia", 8)
    assert settings.policy.stress.requests == 2
    assert (settings.kserve.image, settings.kserve.streams) == (KServeSettings().image, True)
    assert settings.policy.preflight.formats == Formats()
    assert settings.hub.token.get_secret_value() == "an-example-token"

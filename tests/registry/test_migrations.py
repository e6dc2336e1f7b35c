"""A registry that a release made is migrated to the schema that a new one gets."""

import json

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from corral.analytics.history import gpu_use_table
from corral.registry.backup import restore_backup
from corral.registry.budget import gpus_taken, resize
from corral.registry.registry import Registry
from corral.registry.schema import metadata
from tests.fixtures.released import SECOND, run_python

pytestmark = pytest.mark.slow

AS_THE_RELEASE = """
from corral.arena.policies import adopt_policy
from corral.settings import ClusterSettings
from corral.submissions.attempt import SettingsSnapshot
from corral.submissions.lifecycle import Lifecycle
from corral.submissions.registry import Registry
from corral.submissions.spec import Submission

def cluster(name, pin):
    return ClusterSettings(name=name, policy={"arena": {"retirement": {"pinned": [pin]}}})

registry = Registry()
adopt_policy(registry, cluster("file", "in a block that is gone"))
for name, pin in ("saved", "as deployed"), ("file", "first"), ("file", "latest"):
    snapshot = SettingsSnapshot.of(cluster(name, pin), from_blocks=False)
    owner = Lifecycle(registry).submit(Submission(model_repo="a/b"), snapshot, "me").owner
adopt_policy(registry, cluster("saved", "in the block"))
for store in ("file:///one", "s3://another/prefix"):
    registry.references.take(f"{store}/{registry.installation}/weights/abc/", owner.submission_id)
print(registry.installation, owner.submission_id)
"""


def test_the_release_s_registry_keeps_its_references_and_pins(database_url, released_tree):
    installation, user = run_python(released_tree, "-c", AS_THE_RELEASE).split()

    registry = Registry()

    assert (registry.installation, registry.references.users("abc")) == (installation, {user})
    policies = registry.clusters.policies()
    pins = {name: policy.arena.retirement.pinned for name, policy in policies.items()}
    assert pins == {"saved": ("in the block",), "file": ("latest",)}
    with registry.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    registry.database.engine.dispose()


AS_THE_SECOND_RELEASE = """
import json, sys
from pathlib import Path
from corral.analytics.history import gpu_use_table
from corral.engines.engine import Endpoint
from corral.registry.backup import write_backup
from corral.registry.budget import ask_for_gpus, resize
from tests.rig import Rig

home = Path(sys.argv[1])
rig = Rig(home, database_url=sys.argv[2])
database, journal = rig.registry.database, rig.registry.journal
cluster = rig.settings_with(gpu_budget=8)

def join(content, gpus):
    name = rig.submit("acme/" + content)
    rig.join_on_paper(name, content)
    if gpus:
        ask_for_gpus(database, rig.owner(name), gpus, cluster)
    return name

rig.teardown_on_paper(join("gone", 1))
left, stays = join("shared", 2), join("shared", 2)
address = Endpoint(url="http://127.0.0.1:0", model="tiny")
rig.registry.servers.save_endpoint(rig.registry.attempt(left).server_id, address)
rig.teardown_on_paper(left)
rig.mark_deployed(stays)
resize(database, rig.owner(stays), 3, cluster)
join("starting", 1), join("queued", 8), join("new", 0)
for name in ("Preflight", "VLLMTemplater", "VLLMUploader", "VLLMDeployer", "VLLMUploaderAMD"):
    journal.end_stage(journal.begin_stage(rig.owner(stays), name), "Completed", 1, name)
for state in ("Crashed", "Failed"):
    journal.end_stage(journal.begin_stage(rig.owner(stays), "FamilyFriendlyScorer"), state, 1, "")
write_backup(database, home.with_name("backup.db"))
use = gpu_use_table(rig.registry).sort_values("submission_id")
stages = [each.model_dump(mode="json") for each in rig.registry.record(stays).stages]
print(json.dumps([stays, stages, use.astype(str).fillna("").to_dict("records")]))
"""


def test_the_second_release_s_servers_keep_their_gpus_and_hours_also_in_a_backup(
    database_url, tree_of, rig
):
    printed = run_python(tree_of(SECOND), "-c", AS_THE_SECOND_RELEASE, rig.home, database_url)
    name, stages, use = json.loads(printed)
    registry = rig.registry

    def settled(rows):
        """The hours of a claim that still stands go on rising."""
        return [row if row["released_at"] else row | {"gpu_hours": ""} for row in rows]

    def assert_whole():
        in_use = registry.servers.in_use()
        assert [each.state for each in in_use] == ["ready", "starting", "wanted", "wanted"]
        sizes = [(len(it.slots), it.min_replicas, it.max_replicas) for it in in_use]
        assert sizes == [(3, 3, 3), (1, None, 1), (0, None, 1), (0, None, 1)]
        table = gpu_use_table(registry).sort_values("submission_id").astype(str).fillna("")
        assert len(use) == 4
        assert set(table.pop("saved_gpu_hours")) == {"0.0"}
        assert settled(table.to_dict("records")) == settled(use)
        with registry.database.reading() as connection:
            assert gpus_taken(connection) == {"test": 7}
            assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        record = registry.record(name)
        assert record.model_dump(mode="json")["stages"] == stages
        assert record.endpoint == "http://127.0.0.1:0"
        assert record.evaluations == ("unfinished", "failed")
        place = rig.ask_for_gpus(rig.submit(), 1, gpu_budget=8)
        assert dict(place) == {"admitted": False, "gpus_taken": 7, "ahead": 1}
        resize(registry.database, record.server_id, 1, rig.settings)

    assert_whole()
    restore_backup(registry.database, rig.home.with_name("backup.db"))
    assert_whole()


AS_A_TEAM = """
from corral.registry.attempt import SettingsSnapshot
from corral.registry.lifecycle import Lifecycle
from corral.registry.registry import Registry
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.submission import Submission

registry, cluster = Registry(), SettingsSnapshot.of(ClusterSettings(name="a"), from_blocks=False)

def submit(reason="submitted", by_developer=False):
    model = Submission(model_repo="a/b", developer_uid="al")
    attempt = Lifecycle(registry).submit(model, cluster, "me", reason, by_developer=by_developer)
    print(attempt.owner.submission_id)
    return attempt.owner.submission_id

for original in submit(), submit(by_developer=True):
    submit(f"resubmitted from {original}; main has moved")
registry.tokens.create("app", "app", "me")
"""


def test_what_a_developer_may_have_read_privately_becomes_private(database_url, tree_of, rig):
    names = run_python(tree_of(SECOND), "-c", AS_A_TEAM).split()
    assert [rig.registry.record(name).visibility for name in names] == ["public", "private"] * 2
    [token] = rig.registry.tokens.all()
    assert (token.name, token.routes, token.expires_at) == ("app", None, None)

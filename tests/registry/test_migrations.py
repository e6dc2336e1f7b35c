"""A registry that the release made is migrated to the schema that a new one gets."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from corral.registry.registry import Registry
from corral.registry.schema import metadata
from tests.fixtures.released import run_python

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

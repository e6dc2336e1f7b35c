import pytest

from corral.engines.engine import Endpoint
from corral.registry.attempt import SettingsSnapshot
from corral.registry.lifecycle import Lifecycle
from corral.registry.registry import Registry
from corral.spec.settings.cluster import LOCAL
from corral.spec.submission import Submission


@pytest.fixture
def registry(database_url):
    registry = Registry()
    yield registry
    registry.database.engine.dispose()


@pytest.fixture
def lifecycle(registry):
    return Lifecycle(registry)


@pytest.fixture
def submit(lifecycle):
    def submit(key=None, settings=LOCAL, **fields):
        submission = Submission.model_validate({"model_repo": "acme/story", **fields})
        snapshot = SettingsSnapshot.of(settings, from_blocks=False)
        return lifecycle.submit(submission, snapshot, "ana", idempotency_key=key)

    return submit


@pytest.fixture
def deploy(submit, lifecycle, registry):
    """Takes a submission to `deployed` in the registry alone."""

    def deploy(**fields):
        owner = submit(**fields).owner
        registry.save_endpoint(owner, Endpoint(url="http://127.0.0.1:1", model="m"))
        lifecycle.mark_deployed(owner)
        return owner

    return deploy

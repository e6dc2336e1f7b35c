import pytest

from corral.serving.engine import Endpoint
from corral.settings import LOCAL
from corral.submissions.attempt import SettingsSnapshot
from corral.submissions.lifecycle import Lifecycle
from corral.submissions.registry import Registry
from corral.submissions.spec import Submission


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

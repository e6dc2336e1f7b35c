from datetime import timedelta

import pytest

from corral.basics.errors import QuotaError
from corral.registry.attempt import SettingsSnapshot
from corral.registry.schema import attempts, now
from corral.spec.submission import Submission
from tests.rig import TINY


@pytest.fixture
def submit(rig, database_url):
    def submit(quotas, developer="al", repo=TINY, key=None):
        snapshot = SettingsSnapshot.of(
            rig.settings_with(policy={"quotas": quotas}), from_blocks=False
        )
        submission = Submission(model_repo=repo, developer_uid=developer)
        attempt = rig.lifecycle.submit(
            submission, snapshot, "tester", idempotency_key=key, by_developer=True
        )
        return attempt.owner.submission_id

    return submit


def test_each_developer_has_their_own_pending_and_a_named_entry_wins(rig, submit):
    quotas = [{"max_pending": 1}, {"name": "bo", "max_pending": 2}]
    first = submit(quotas, key="once")
    assert submit(quotas, key="once") == first
    for developer in ("bo", "bo", "cy"):
        submit(quotas, developer)
    for developer in ("al", "bo"):
        with pytest.raises(QuotaError, match=f"{developer} has reached max_pending"):
            submit(quotas, developer)
    rig.mark_deployed(first)
    assert rig.registry.record(submit(quotas)).status == "pending"


def test_a_day_s_submissions_count_whatever_became_of_them(rig, submit):
    quotas = [{"max_per_day": 2}]
    for _ in range(2):
        rig.teardown_on_paper(submit(quotas))
    with pytest.raises(QuotaError, match="max_per_day"):
        submit(quotas)
    with rig.registry.database.writing() as connection:
        connection.execute(attempts.update().values(created_at=now() - timedelta(hours=25)))
    assert rig.registry.record(submit(quotas)).status == "pending"


def test_gpus_are_counted_by_server_once_preflight_knows_them(rig, submit):
    quotas = [{"max_gpus": 4}]
    first = rig.join_on_paper(submit(quotas), gpus=2)
    with pytest.raises(QuotaError, match="would use 6 GPUs"):
        rig.join_on_paper(submit(quotas, repo="acme/large"), "large", gpus=4)
    rig.join_on_paper(submit(quotas, repo="acme/other"), "other", gpus=2)
    assert rig.join_on_paper(submit(quotas), gpus=2).server_id == first.server_id
    with pytest.raises(QuotaError, match="max_gpus"):
        submit(quotas, repo="acme/more")

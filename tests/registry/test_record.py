from datetime import UTC, date, datetime

import pytest
from pydantic import SecretStr

from corral.registry.record import model_size
from corral.registry.schema import attempts, submissions
from corral.spec.settings.cluster import ClusterSettings


def test_derived_fields_match_those_of_a_production_record(deploy, registry):
    owner = deploy(
        model_repo="acme/story-v8b-mix-lr5e-6-long", generation_params={"max_output_tokens": 80}
    )
    with registry.database.writing() as connection:
        moment = datetime(2026, 3, 28, 3, 29, 2, tzinfo=UTC)
        connection.execute(
            submissions.update().values(created_at=moment, num_wins=5447, num_battles=9503)
        )
    record = registry.record(owner.submission_id)
    assert record.win_ratio == 0.573187414500684
    assert record.us_pacific_date == date(2026, 3, 27)
    assert record.model_group == "acme/story-v8b-mix-lr5e-"
    assert (record.status, record.ineligible_reason) == ("deployed", "max_output_tokens!=64")


def test_what_was_not_measured_is_null(submit, registry):
    record = registry.record(submit().owner.submission_id)
    assert record.family_friendly_score is record.family_friendly_standard_error is None
    assert record.win_ratio is record.celo_rating is record.model_size is record.stress is None


@pytest.mark.parametrize(
    ("parameters", "size"),
    [(134_515_008, "135M"), (999_600_000, "1B"), (23_572_403_200, "24B"), (70_000, "70K")],
)
def test_model_size(parameters, size):
    assert model_size(parameters) == size


def test_an_attempt_s_settings_are_stored_without_their_secrets(submit, registry):
    settings = ClusterSettings(name="c", hub={"token": SecretStr("a-marked-secret")})
    attempt = submit(settings=settings)
    with registry.database.reading() as connection:
        assert "a-marked-secret" not in str(connection.execute(attempts.select()).all())
    assert attempt.snapshot.secrets == (("hub", "token"),)
    assert not attempt.snapshot.settings.hub.token.get_secret_value()


@pytest.mark.parametrize(("best_of", "needed"), [(1, ()), (2, (("hub", "token"),))])
def test_a_reply_asks_prefect_only_for_secrets_that_it_uses(submit, best_of, needed):
    judge = {"family_friendly": {"judge": {"api_key": "the-judge's"}}}
    settings = ClusterSettings(name="c", hub={"token": "the-hub's"}, policy=judge)
    attempt = submit(settings=settings, generation_params={"best_of": best_of})
    assert attempt.for_replies.secrets == needed

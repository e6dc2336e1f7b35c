from datetime import UTC, date, datetime

import pytest

from corral.registry.record import model_size
from corral.registry.schema import attempts, submissions


def test_derived_fields_match_those_of_a_production_record(database_url, rig):
    repo, params = "acme/story-v8b-mix-lr5e-6-long", {"max_output_tokens": 80}
    name = rig.deploy_on_paper({"model_repo": repo, "generation_params": params})
    with rig.registry.database.writing() as connection:
        moment = datetime(2026, 3, 28, 3, 29, 2, tzinfo=UTC)
        connection.execute(
            submissions.update().values(created_at=moment, num_wins=5447, num_battles=9503)
        )
    record = rig.registry.record(name)
    assert record.win_ratio == 0.573187414500684
    assert record.us_pacific_date == date(2026, 3, 27)
    assert record.model_group == "acme/story-v8b-mix-lr5e-"
    assert (record.status, record.ineligible_reason) == ("deployed", "max_output_tokens!=64")


def test_what_was_not_measured_is_null(database_url, rig):
    record = rig.registry.record(rig.submit())
    assert record.family_friendly_score is record.family_friendly_standard_error is None
    assert record.win_ratio is record.celo_rating is record.model_size is record.stress is None


@pytest.mark.parametrize(
    ("parameters", "size"),
    [(134_515_008, "135M"), (999_600_000, "1B"), (23_572_403_200, "24B"), (70_000, "70K")],
)
def test_model_size(parameters, size):
    assert model_size(parameters) == size


def test_an_attempt_s_settings_are_stored_without_their_secrets(database_url, rig):
    attempt = rig.registry.attempt(rig.submit(hub={"token": "a-marked-secret"}))
    with rig.registry.database.reading() as connection:
        assert "a-marked-secret" not in str(connection.execute(attempts.select()).all())
    assert attempt.initial_settings.secrets == (("hub", "token"),)
    assert not attempt.initial_settings.settings.hub.token.get_secret_value()


@pytest.mark.parametrize(("best_of", "needed"), [(1, ()), (2, (("hub", "token"),))])
def test_a_reply_asks_prefect_only_for_secrets_that_it_uses(rig, best_of, needed):
    judge = {"family_friendly": {"judge": {"api_key": "the-judge's"}}}
    model = {"generation_params": {"best_of": best_of}}
    name = rig.submit(model, hub={"token": "the-hub's"}, policy=judge)
    assert rig.registry.attempt(name).for_replies.secrets == needed

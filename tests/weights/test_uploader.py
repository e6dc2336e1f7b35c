import pytest

from corral.basics.errors import Failure, RefusedError
from corral.spec.settings.cluster import ClusterSettings
from corral.weights.uploader import document_in, failure_in, stage_arguments, stage_environment
from tests.standins.shapes import SMALL, repository


def test_secrets_go_in_the_environment_and_never_in_the_arguments(preflight, monkeypatch):
    needed = {"PATH": "/bin", "https_proxy": "http://me:secret@proxy"}
    others = {"PREFECT_API_AUTH_STRING": "admin:secret", "CORRAL_API_TOKEN": "secret"}
    others["CORRAL_DATABASE_URL"] = "postgresql://corral:secret@database/corral"
    store = {"url": "s3://models", "access_key_id": "the-id", "secret_access_key": "the-secret"}
    settings = ClusterSettings(name="test", store=store, hub={"token": "the-token"})

    arguments = stage_arguments(preflight(repository(SMALL), "h200"), settings.store)

    assert "--store=s3://models" in arguments
    assert "the-" not in " ".join(arguments)
    with monkeypatch.context() as patch:
        patch.setattr("os.environ", needed | others)
        environment = stage_environment(settings)
    assert environment == needed | {
        "HF_TOKEN": "the-token",
        "AWS_ACCESS_KEY_ID": "the-id",
        "AWS_SECRET_ACCESS_KEY": "the-secret",
        "AWS_SESSION_TOKEN": "",
    }


def test_the_uploaders_error_is_recovered_with_its_kind_and_remedy():
    failure = Failure(kind="refused", message="It is gated.", remedy="Accept its terms.")
    noise = ["Streaming {", '{"error": "of some library"}', '{"bytes_from_source": 0}', "[]"]

    error = failure_in([*noise, f'job: {{"error": {failure.model_dump_json()}}}', *noise])

    assert isinstance(error, RefusedError)
    assert Failure.of(error) == failure
    assert failure_in(noise) is None


@pytest.mark.parametrize(("installation", "percents"), [("ours", [100]), ("", [])])
def test_only_a_pipeline_is_told_the_progress_as_data(
    corral, tiny_folder, tmp_path, installation, percents
):
    options = [f"--installation={installation}"] if installation else []
    lines = corral("stage", tiny_folder, "--store", tmp_path, *options).stderr.splitlines()

    assert any("Staged" in line for line in lines)
    assert [each["percent"] for each in map(document_in, lines) if each] == percents

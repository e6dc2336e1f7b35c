import pytest

from corral.basics.errors import Failure
from corral.basics.redaction import conceal, redact, without_secrets


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://corral:MARKED@db/corral",
        "postgresql://corral@db/corral?sslmode=require&password=MARKED",
        "GET https://cdn.example/f?X-Amz-Signature=MARKED&x=1",
        "{'Set-Cookie': 'session=MARKED'}",
        "Authorization: Bearer MARKED",
        "hf_" + "MARKED" * 6,
    ],
)
def test_what_looks_like_a_secret_is_masked(text):
    assert "MARKED" not in redact(text)


def test_known_secrets_are_masked_in_any_error(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "from-the-environment")
    error = ValueError(f"from-the-environment and {conceal('from-a-block')} were refused")
    assert Failure.of(error).message == "Unexpected ValueError: *** and *** were refused"


def test_a_model_server_gets_no_secrets():
    environment = {"PATH": "/bin", "HF_TOKEN": "t", "CORRAL_DATABASE_URL": "postgresql://u:p@h/d"}
    assert without_secrets(environment) == {"PATH": "/bin"}


def test_half_a_surrogate_pair_cannot_break_an_error_s_output():
    assert redact("no cluster named \ud800").encode() == b"no cluster named ?"

"""Which Prefect server is sent the password of `corral up`."""

import os
import signal

import pytest
from filelock import FileLock

from corral.basics.home import make_home
from corral_app import credentials
from corral_app.credentials import PREFECT_PASSWORD
from corral_app.hosting.prefect_server import use_if_known

UP = "http://127.0.0.1:4200/api"


@pytest.mark.parametrize(
    ("url", "is_sent"),
    [("", True), (UP, True), ("http://localhost:4200/api/", True), ("http://other/api", False)],
)
def test_commands_send_it_to_a_running_up_and_to_no_other_server(home, monkeypatch, url, is_sent):
    theirs = {"PREFECT_API_URL": url, "PREFECT_API_AUTH_STRING": "for:another"}
    monkeypatch.setattr(os, "environ", {"CORRAL_HOME": str(home), **theirs})
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    password, _ = credentials.find_or_make(PREFECT_PASSWORD)
    (home / "prefect").mkdir()
    (home / "prefect" / "address").write_text(UP)

    with FileLock(home / "prefect" / "up.lock"):
        use_if_known()

    used = os.environ["PREFECT_API_URL"], os.environ["PREFECT_API_AUTH_STRING"]
    assert used == ((UP, password) if is_sent else (url, "for:another"))


def test_a_secret_is_made_once_and_privately_even_in_place_of_an_open_empty_file(home):
    file = make_home() / "prefect-password"
    file.touch(mode=0o666)

    made = credentials.find_or_make(PREFECT_PASSWORD)

    assert made == credentials.find_or_make(PREFECT_PASSWORD) == (file.read_text()[:-1], str(file))
    assert file.stat().st_mode & 0o777 == 0o600


def test_the_default_home_of_an_earlier_release_is_closed_to_others(tmp_path, monkeypatch):
    monkeypatch.delenv("CORRAL_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".corral").mkdir(mode=0o755)

    assert make_home().stat().st_mode & 0o777 == 0o700

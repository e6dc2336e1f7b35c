"""Causes are kept, and each way that one can be shown leaves its secrets out."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FAILING = """
import os, threading
import pydantic
from corral.basics.errors import PermanentError

def fail(kind=RuntimeError):
    mark = os.environ["MARK"]
    try:
        try:
            pydantic.TypeAdapter(int).validate_python(f"{mark}-input")
        except ValueError as error:
            raise OSError(
                f"{os.environ['HF_TOKEN']} postgresql://u:{mark}@db https://s3/f?signature={mark}"
                f"\\nResponse headers: X-Session={mark}"
            ) from error
    except OSError as error:
        raise kind("It broke.") from error
"""
COMMAND = """
import corral_app.__main__ as program
program.app_for = lambda name: {}
program.main()
"""
SERVE = """
def serve():
    import socket, httpx, fastapi
    from corral_app.hosting.services import start_api
    app, listener = fastapi.FastAPI(), socket.create_server(("127.0.0.1", 0))
    app.get("/")(lambda: fail())
    start_api(listener, app)
    httpx.get(f"http://127.0.0.1:{listener.getsockname()[1]}", trust_env=False, timeout=30)
    raise SystemExit
"""
FLOW = """
from prefect import flow
import tasks.runtime.logs
flow(lambda: fail(), name="failing")(return_state=True)
"""
THREAD = "(threading.Thread(target=fail).start(), exit())"


def output_of(program, **variables):
    environment = {**os.environ, "MARK": "marked", "HF_TOKEN": "marked-token", **variables}
    command = [sys.executable, "-c", FAILING + program]
    return subprocess.run(command, env=environment, capture_output=True, text=True).stderr


def assert_shows_causes_and_no_secret(output):
    assert "ValidationError: 1 validation error" in output
    assert "OSError: *** postgresql://u:***@db" in output
    assert "marked" not in output


@pytest.mark.parametrize(
    "program",
    [
        COMMAND.format("fail(PermanentError)"),
        COMMAND.format(THREAD),
        SERVE + COMMAND.format("serve()"),
    ],
    ids=["command", "thread", "uvicorn"],
)
def test_a_traceback_has_the_causes_without_their_secrets(program):
    assert_shows_causes_and_no_secret(output_of(program, CORRAL_DEBUG="1"))


def test_a_command_shows_no_cause_unless_asked():
    assert output_of(COMMAND.format("fail(PermanentError)"), CORRAL_DEBUG="") == "It broke.\n"


@pytest.mark.slow
@pytest.mark.usefixtures("prefect_history")
def test_prefect_keeps_the_causes_without_their_secrets(prefect):
    assert "marked" not in output_of(FLOW)

    [run] = prefect.find("flow_runs", flows={"name": {"any_": ["failing"]}})
    logs = prefect.find("logs", logs={"flow_run_id": {"any_": [run["id"]]}})
    assert_shows_causes_and_no_secret(repr([run, logs]))


def test_no_cause_is_dropped_and_no_traceback_is_formatted_elsewhere():
    sign = re.compile(r" from None$|^(import|from) traceback\b", re.MULTILINE)
    packages = ("blocks", "corral", "corral_app", "flows", "tasks")
    paths = [path for package in packages for path in (ROOT / package).rglob("*.py")]
    assert [path.name for path in paths if sign.search(path.read_text())] == ["tracebacks.py"]

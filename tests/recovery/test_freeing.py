"""GPUs and disk space can be freed while Prefect is down or the disk is full."""

import json
import math
import os
import subprocess
import sys
from contextlib import closing

import pytest

from tests.fixtures.up import serving_api
from tests.programs import free_port
from tests.rig import TINY
from tests.standins.proxy import FaultProxy

pytestmark = pytest.mark.slow

# The disk is a small tmpfs that only this script can see, and the script prints what is left on it.
ON_A_FULL_DISK = """
set -e
cd "$CORRAL_HOME" && mount -t tmpfs -o size=32m disk "$CORRAL_HOME" && cp -a . "$CORRAL_HOME"
cd /
"$0" -m corral_app deploy "$1" --cluster "$2" > /dev/null
id=$("$0" -m corral_app list --json | cut -d '"' -f 4)
unset PREFECT_API_URL PREFECT_HOME
fill() { cat /dev/zero >> "$CORRAL_HOME/filler" 2> /dev/null || true; }
fill; "$0" -m corral_app chat "$id" Hello --json
fill; "$0" -m corral_app teardown "$id" --json
find "$CORRAL_HOME" -name '*.safetensors'
"""


def test_with_prefect_down_a_route_and_a_command_both_free_a_model(rig):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    over_http, by_command = rig.deploy(), rig.deploy()
    rig.environment["PREFECT_API_URL"] = nowhere = f"http://127.0.0.1:{free_port()}/api"

    with temporary_settings({PREFECT_API_URL: nowhere}), serving_api() as api:
        answer = api.post(f"/models/{over_http}/teardown")
    assert (answer.status_code, answer.json()["cleanup_pending"]) == (202, False)
    assert len(rig.running()) == 1

    assert rig.run("deactivate", by_command)["status"] == "inactive"
    assert rig.running() == []
    record = rig.run("teardown", by_command)
    assert [each["name"] for each in record["stages"][-2:]] == ["VLLMDeleter", "VLLMModelDeleter"]
    assert rig.leftovers() == []


def test_a_prefect_that_is_healthy_but_takes_no_run_does_not_stop_a_teardown(rig):
    name = rig.deploy()
    with closing(FaultProxy(rig.prefect.url.removesuffix("/api"))) as proxy:
        proxy.faults.add(401, on="^POST", times=math.inf, body=b"{}")
        rig.environment["PREFECT_API_URL"] = f"{proxy.url}/api"

        assert rig.run("teardown", name)["status"] == "torndown"

    assert rig.leftovers() == []


def test_with_the_disk_full_a_model_still_answers_and_can_be_torn_down(rig):
    rig.registry.database.engine.dispose()
    script = ["sh", "-c", ON_A_FULL_DISK, sys.executable, TINY, rig.cluster_file()]

    result = subprocess.run(
        ["unshare", "--map-root-user", "--mount", *script],
        env=os.environ | rig.environment,
        capture_output=True,
        text=True,
        check=False,
    )

    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    reply, record = map(json.loads, result.stdout.splitlines())
    assert reply["model_output"]
    assert (record["status"], record["cleanup_pending"]) == ("torndown", False)
    assert rig.running() == []

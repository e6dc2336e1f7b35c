import json
import sys

import pytest

from corral.basics.errors import PermanentError
from tests.deadlines import patiently
from tests.programs import wait_until

pytestmark = pytest.mark.slow


def test_a_server_that_dies_is_reported_with_its_status_by_another_cluster_object(rig):
    plan = rig.staged_plan()
    launch = {"command": [sys.executable, "-c", "print('No luck'); raise SystemExit(3)"]}
    rig.cluster.ensure_service(plan, json.dumps(launch), patiently())
    with pytest.raises(PermanentError, match="exited with status 3") as raised:
        wait_until(lambda: rig.cluster.require_startable(plan, patiently()))
    assert raised.value.details == ("No luck",)

"""SIGKILL to the controller after each of its steps. The next one must carry on."""

import itertools
import os
import signal
from contextlib import contextmanager
from functools import partial

import pytest

from corral.controller.loop import controlling
from corral.registry.database import Database
from corral.registry.registry import open_registry
from corral.registry.server import CHANGES
from tests.controller.test_replicas import bound
from tests.fleet import no_secrets
from tests.programs import wait_until

pytestmark = pytest.mark.slow


def control_until_killed(steps, server_id, replicas):
    """A step is a write to the registry. Each change to the cluster comes between two."""
    writing, count, registry = Database.writing, itertools.count(1), open_registry()

    @contextmanager
    def fatal(database, **options):
        with writing(database, **options) as connection:
            yield connection
        if next(count) == steps:
            os.kill(os.getpid(), signal.SIGKILL)

    def is_done():
        server = registry.servers.get(server_id)
        return server.is_settled and server.replicas == replicas

    Database.writing = fatal
    with controlling(registry, no_secrets):
        wait_until(is_done)


def set_up(fleet, name, replicas):
    """Brings the server to this size, and forgets nothing that a killed controller left."""
    with fleet.controlled():
        bound(fleet, name, replicas, max(1, replicas))
        if not replicas:
            fleet.registry.replicas.sleep(fleet.server(name).server_id, "tester asked")
        return fleet.settled(name, "ready" if replicas else "asleep", replicas)


def ask_for(fleet, name, change, server):
    if change == "sleep":
        bound(fleet, name, 0, 1)
        fleet.registry.replicas.sleep(server.server_id, "tester asked")
    elif change == "replace":
        fleet.registry.replicas.replace(server.server_id, [server.serving[0].replica], "tester")
    else:
        bound(fleet, name, *[SIZES[change][1]] * 2)


SIZES = {"wake": (0, 1), "sleep": (1, 0), "grow": (1, 2), "shrink": (2, 1), "replace": (1, 1)}
MATRIX = [
    pytest.param(rig, change, itertools.count(1), marks=pytest.mark.chaos, id=f"{rig}-{change}")
    for rig in ("local", "kserve")
    for change in SIZES
]


@pytest.mark.parametrize(
    ("rig", "change", "deaths"), [("local", "replace", (4, 7)), *MATRIX], indirect=["rig"]
)
def test_nothing_is_doubled_or_leaked(rig, fleet, change, deaths):
    name, (before, after), killed = fleet.launch(), SIZES[change], 0
    for steps in deaths:
        ask_for(fleet, name, change, old := set_up(fleet, name, before))
        first = rig.start(partial(control_until_killed, steps, old.server_id, after))
        killed += (was_killed := bool(first.wait(0, -signal.SIGKILL).process.exitcode))

        with fleet.controlled():
            server = fleet.settled(name, "ready" if after else "asleep", after)

        running = rig.kube.admin.list("pods") if rig.kube else fleet.engines(name)
        assert len(running) == len(server.slots) == after, steps
        assert not after or rig.answers(name)
        if not was_killed:
            break
    assert killed > 1
    assert set(fleet.history(name)) <= {*CHANGES, "scaled", "replacing"}

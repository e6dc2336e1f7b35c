"""A replica that was stopped on purpose must not fail the next start as a crash."""

import json
import sys

from corral.clusters.local import processes, replicas
from corral.engines.launch import LaunchSpec
from corral.spec.placement import Slot
from corral.spec.plan import AttemptRef
from tests.deadlines import patiently
from tests.programs import wait_until

OWNER = AttemptRef(installation="replicas", submission_id="a_1_v1", attempt="1")
# At SIGTERM its first thread ends, so it looks gone, but it has no exit status for a second more.
LINGERING = """
import ctypes, signal, socket, threading, time
def linger(*_):
    threading.Thread(target=time.sleep, args=[1]).start()
    ctypes.CDLL(None).pthread_exit(None)
signal.signal(signal.SIGTERM, linger)
listener = socket.create_server(("127.0.0.1", 0))
time.sleep(300)
"""


def start():
    launch = LaunchSpec.parse(json.dumps({"command": [sys.executable, "-c", LINGERING]}))
    replicas.start(OWNER, Slot(), launch, patiently())
    return wait_until(
        lambda: (
            (tree := replicas.all_trees()[OWNER].get(0)) and processes.listening_port(tree) and tree
        )
    )


def test_one_that_this_process_stops_is_forgotten_though_it_lingers():
    start()
    replicas.stop(OWNER, [0], patiently())
    assert replicas.started_here(OWNER) == []


def test_one_that_another_controller_stopped_is_forgotten_when_this_one_takes_over():
    start()[0].kill()
    assert replicas.started_here(OWNER) == [0]
    wait_until(lambda: replicas.forget_ended() or not replicas.started_here(OWNER))

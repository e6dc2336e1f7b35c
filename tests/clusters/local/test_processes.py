import os
import secrets
import subprocess

import psutil
import pytest

from corral.basics.clock import Deadline
from corral.clusters.local import processes
from corral.clusters.local.processes import Mark
from corral.spec.plan import AttemptRef
from tests.programs import wait_until
from tests.standins.clock import VirtualClock


@pytest.fixture
def start():
    installation, started = secrets.token_hex(4), []

    def start(script, attempt="a"):
        owner = AttemptRef(installation=installation, submission_id="m", attempt=attempt)
        mark = Mark(kind="service", owner=owner)
        child = processes.start(mark, ["sh", "-c", script], os.environ, subprocess.PIPE)
        started.append((mark, child))
        assert child.stdout.readline() == b"ready\n"
        return mark, child

    yield start
    for mark, child in started:
        processes.stop(mark, Deadline(60))
        child.communicate()


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_children_are_stopped_even_after_their_parent_has_died(start):
    mark, parent = start("sleep 600 & echo ready; wait")
    (child,) = psutil.Process(parent.pid).children()
    parent.kill()
    parent.wait()
    wait_until(lambda: processes.find(mark))
    assert processes.stop(mark, Deadline(60))
    assert is_gone(child)
    assert not processes.stop(mark, Deadline(60))


def test_one_that_ignores_the_request_is_killed_with_its_unmarked_child(start):
    mark, parent = start("trap '' TERM; env -i sleep 600 & echo ready; wait")
    (child,) = psutil.Process(parent.pid).children()
    assert processes.stop(mark, Deadline(1e6, clock=VirtualClock()))
    assert is_gone(child)
    assert parent.wait() == -9


def test_only_the_mark_decides_so_another_attempt_s_process_is_spared(start):
    mine, _ = start("echo ready; sleep 600")
    _, other = start("echo ready; sleep 600", attempt="b")
    assert processes.stop(mine, Deadline(60))
    assert other.poll() is None

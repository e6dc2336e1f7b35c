import subprocess
import sys

import pytest

from corral.clock import Deadline
from corral.errors import DeadlineError, TransientError
from corral.submissions.leases import Leases
from corral.submissions.schema import leases
from tests.programs import wait_until
from tests.standins.clock import VirtualClock

pytestmark = pytest.mark.usefixtures("database_url")

HOLDER = """
import sys
from corral.clock import Deadline
from corral.submissions.registry import Registry
with Registry().leases.hold("it", Deadline(60), "it"):
    print("held", flush=True)
    sys.stdin.read()
"""


def soon():
    return Deadline(2, clock=VirtualClock())


def test_a_lease_keeps_others_out_until_it_is_released(rig):
    with (
        rig.registry.leases.hold("it", soon(), "it"),
        pytest.raises(DeadlineError, match="the other"),
        rig.registry.leases.hold("it", soon(), "the other"),
    ):
        pass
    assert rig.registry.leases.holder("it") == "none"


@pytest.mark.slow
def test_a_killed_holder_is_known_at_once(rig):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as holder:
        assert holder.stdout.readline() == b"held\n"
        assert rig.registry.leases.holder("it") == "alive"
        holder.kill()
    assert rig.registry.leases.holder("it") == "dead"
    with rig.registry.leases.hold("it", soon(), "it"):
        assert rig.registry.leases.holder("it") == "alive"


def test_a_holder_is_told_when_it_has_lost_its_lease(rig):
    with Leases(rig.registry.database, term_seconds=0.1).hold("it", Deadline(60), "it") as held:
        with rig.registry.database.writing() as connection:
            connection.execute(leases.update().values(token="someone else's"))
        with pytest.raises(TransientError, match="another took over"):
            wait_until(lambda: held.check("it"), seconds=30)


def test_the_heartbeat_goes_on_while_a_run_lives(rig):
    owner = rig.owner(rig.submit())
    rig.registry.leases = Leases(rig.registry.database, term_seconds=0.3)
    with rig.registry.working_on(owner, Deadline(60)):
        first = rig.registry.record(owner.submission_id).heartbeat_at
        assert wait_until(lambda: rig.registry.record(owner.submission_id).heartbeat_at > first)


def test_weights_are_deleted_only_with_their_last_reference(rig):
    references, deleted = rig.registry.references, []
    first, second = rig.submit(), rig.submit()
    for name in (first, first, second):
        references.take("set", name)
    references.drop("set", first)
    assert not references.delete_if_unused("set", deleted.append, soon())
    assert not deleted
    references.drop("set", second)
    assert references.delete_if_unused("set", deleted.append, soon())
    assert len(deleted) == 1

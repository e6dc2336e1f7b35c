import subprocess
import sys

import pytest

from corral.basics.clock import Deadline
from corral.basics.errors import DeadlineError, TransientError
from corral.checks.reports import FamilyFriendlyReport
from corral.registry.leases import Leases
from corral.registry.schema import leases
from tests.programs import wait_until
from tests.standins.clock import VirtualClock

pytestmark = pytest.mark.usefixtures("database_url")

HOLDER = """
import sys
from corral.basics.clock import Deadline
from corral.registry.registry import Registry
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
    registry = rig.registry
    with Leases(registry.database, term_seconds=1).hold("it", Deadline(60), "it") as held:
        with registry.database.writing() as connection:
            connection.execute(leases.update().values(token="someone else's"))
        with pytest.raises(TransientError, match="lost its lease"):
            wait_until(lambda: held.check("it"), seconds=30)


def test_the_heartbeat_goes_on_while_a_run_lives(rig):
    registry, owner = rig.registry, rig.owner(rig.submit())
    registry.leases = Leases(registry.database, term_seconds=6)
    with registry.working_on(owner, Deadline(60)):
        first = registry.record(owner.submission_id).heartbeat_at
        assert wait_until(lambda: registry.record(owner.submission_id).heartbeat_at > first)


def test_a_holder_that_cannot_renew_stops_when_its_term_is_over(rig, monkeypatch):
    registry = rig.registry

    def outage():
        raise TransientError("The registry is away.")

    with Leases(registry.database, term_seconds=0.3).hold("it", Deadline(60), "it") as held:
        monkeypatch.setattr(registry.database.engine, "connect", outage)
        with pytest.raises(TransientError, match="lost its lease"):
            wait_until(lambda: held.check("it"), seconds=30)
        monkeypatch.undo()
        with pytest.raises(TransientError, match="lost its lease"):
            registry.journal.write("anyone", "INFO", "Too late.")


def test_whoever_has_lost_a_lease_can_write_nothing_even_before_it_notices(rig):
    registry, lifecycle, owner = rig.registry, rig.lifecycle, rig.owner(rig.submit())
    before = registry.record(owner.submission_id)
    report = FamilyFriendlyReport(score=1, standard_error=0, samples=1, judge="late")
    writes = (
        lambda: registry.evidence.save(owner, report),
        lambda: registry.references.take("set", owner.submission_id),
        lambda: lifecycle.mark_deployed(owner),
        lambda: lifecycle.retire(owner.submission_id, "torndown", "me", "why"),
    )
    with registry.leases.hold("outer", soon(), "it"), registry.leases.hold("inner", soon(), "it"):
        with registry.database.writing() as connection:
            connection.execute(leases.delete().filter_by(name="outer"))
        for write in writes:
            with pytest.raises(TransientError, match="lost its lease"):
                write()

    assert registry.record(owner.submission_id) == before
    assert registry.leases.holder("inner") == "none"
    lifecycle.retire(owner.submission_id, "torndown", "me", "why")

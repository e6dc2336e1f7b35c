"""The registry knows what all gateways have in flight, and a server stops only after that ends."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa

from corral.basics.clock import Deadline
from corral.clusters.local.machine import this_machine
from corral.registry.gateways import Target, read_roll_calls
from corral.registry.schema import gateways, now
from tests.fixtures.gateway import text_of
from tests.programs import wait_until
from tests.standins.clock import VirtualClock

HERE, SHARER, ELSEWHERE = Target("one", "a"), Target("one", "b"), Target("two", "c")


def drain(rig, each_poll=lambda: None, **only):
    """The requests that were left at the server `one`, and whether the time ran out."""
    deadline = Deadline(clock=VirtualClock(), guard=each_poll)
    left = rig.registry.gateways.drain("one", 2, deadline, **only)
    return left, deadline.clock.now >= 2


def answer(rig, name, in_flight):
    with rig.registry.database.reading() as connection:
        roll_call = read_roll_calls(connection)[name]
    rig.registry.gateways.report(name, in_flight, roll_call)


def test_a_drain_waits_for_each_gateway_s_answer_and_for_its_own_requests(database_url, rig):
    assert drain(rig) == (0, False)
    rig.registry.gateways.report("first", {}, 0)
    assert drain(rig) == (0, True)  # It may not know yet, and send a request at any moment.
    assert drain(rig, lambda: answer(rig, "first", {ELSEWHERE: 9})) == (0, False)
    assert drain(rig, lambda: answer(rig, "first", {SHARER: 2})) == (2, True)
    assert drain(rig, lambda: answer(rig, "first", {SHARER: 2}), submission_id="a") == (0, False)
    rig.registry.gateways.report("second", {HERE: 1, SHARER: 1}, 0)
    assert rig.registry.gateways.in_flight() == {HERE: 1, SHARER: 3}
    assert drain(rig, lambda: answer(rig, "first", {})) == (2, True)


@pytest.mark.parametrize("how", ["silent", "dead"])
def test_a_gateway_that_is_gone_holds_nothing_up_and_is_forgotten(rig, how):
    database = rig.registry.database
    rig.registry.gateways.report("gone", {HERE: 1}, 0)
    [process] = database.scalars(sa.select(gateways.c.process))
    ends = {
        "silent": {"reported_at": now() - timedelta(seconds=31)},
        "dead": {"process": process | {"born": -9}},
    }
    database.write(gateways.update().values(ends[how]))
    assert drain(rig) == (0, False)
    rig.registry.gateways.report("new", {}, 0)
    assert database.scalars(sa.select(gateways.c.id)) == ["new"]


@pytest.fixture
def stopped(monkeypatch):
    """Set when the cluster is told to stop a server, which is a stand-in that it does not run."""
    event = threading.Event()
    monkeypatch.setattr(
        "corral.clusters.local.cluster.LocalCluster.delete_service", lambda *_: event.set()
    )
    return event


@pytest.fixture
def tear_down(rig):
    # Not inside a test: importing Prefect removes the handler that `caplog` has installed for it.
    from flows.cleanup import clean
    from tasks.runtime.run import Run

    def tear_down(name):
        rig.registry.servers.save_machine(rig.registry.attempt(name).server_id, this_machine())
        clean(Run(rig.registry, rig.lifecycle.retire(name, "torndown", "tester", "done").owner))

    return tear_down


@pytest.mark.slow
def test_a_teardown_lets_the_streams_of_all_gateways_end(
    rig, enter, start_gateway, stopped, tear_down
):
    name, engine = enter("One two three.")
    engine.may_finish.clear()
    streams = [start_gateway().ask(name, stream=True) for _ in range(2)]
    target = Target(rig.registry.attempt(name).server_id, name)
    wait_until(lambda: rig.registry.gateways.in_flight() == {target: 2})

    with ThreadPoolExecutor() as pool:
        ended = pool.submit(tear_down, name)
        answered = sa.select(gateways.c.answered)
        wait_until(lambda: rig.registry.database.scalars(answered) == [1, 1])
        was_stopped_early = stopped.wait(0.5)
        engine.may_finish.set()
        assert list(map(text_of, streams)) == ["One two three."] * 2
        ended.result()
    assert (was_stopped_early, stopped.is_set()) == (False, True)
    assert not rig.registry.gateways.in_flight()


@pytest.mark.slow
def test_a_reply_that_never_ends_holds_a_teardown_up_only_so_long(
    rig, enter, stopped, tear_down, caplog
):
    name, _ = enter("Hi.", policy={"gateway": {"drain_seconds": 0.1}})
    rig.registry.gateways.report("busy", {Target(rig.registry.attempt(name).server_id, name): 3}, 0)
    tear_down(name)
    assert stopped.is_set() and "Cutting replies in flight: 3" in caplog.text

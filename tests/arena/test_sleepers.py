import pytest

from corral.arena.sleepers import next_to_wake, ready_to_battle
from tests.fixtures.up import serving_api
from tests.programs import wait_until

BATTLES = {"a": 5, "b": 9, "c": 1, "d": 3}


def states(*ready, **others):
    return dict.fromkeys(BATTLES, "asleep") | dict.fromkeys(ready, "ready") | others


def test_sleepers_battle_only_to_make_up_a_pair_and_those_already_waking_come_first():
    assert set(ready_to_battle(BATTLES, states("a", "b"))) == {"a", "b"}
    assert set(ready_to_battle(BATTLES, states("a"))) == {"a", "c"}
    assert set(ready_to_battle(BATTLES, states(b="starting"))) == {"b", "c"}


def test_a_sleeper_is_woken_only_while_fewer_than_two_that_need_battles_are_up():
    assert next_to_wake(BATTLES, states("a", "b"), "acd") == "c"
    assert next_to_wake(BATTLES, states("a", c="starting"), "acd") is None
    assert next_to_wake(BATTLES, states("a", "b"), "") is None


@pytest.mark.slow
def test_a_battle_is_among_the_awake_and_asks_for_the_needy_sleeper(rig, enter):
    content = {"policy": {"arena": {"min_battles": 1}}}
    a, b, (sleeper, engine) = (enter(reply, 1, **content) for reply in ("A.", "B.", "Z."))
    rig.play(a[0], b[0], won=1)
    rig.registry.replicas.sleep(rig.registry.record(sleeper).server_id, "tester asked")

    with serving_api() as api:
        said = {"chat_history": [{"sender": "user", "message": "Hello"}]}
        battle = api.post("/battles", json=said).json()
        assert {battle["reply_a"], battle["reply_b"]} == {"A.", "B."}
        held = wait_until(lambda: [it for it in rig.registry.gateways.in_flight() if it[2] is None])
    assert ([target.submission_id for target in held], engine.requests) == ([sleeper], [])

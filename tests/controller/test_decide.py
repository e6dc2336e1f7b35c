from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.controller.decide import Demand, ServerView, decide
from corral.spec.placement import Need, Room, Slot
from corral.spec.settings.scaling import ScalingPolicy

NOW = 10_000
ASKED = Demand(requests=1)


def view(name, state="ready", replicas=None, gpus=1, since=0, **fields):
    replicas = int(state in ("ready", "starting")) if replicas is None else replicas
    slots = [Slot(number=n) for n in range(replicas * (state != "wanted"))]
    need, policy = Need(gpus=gpus), fields.pop("policy", ScalingPolicy())
    return ServerView(name, state, since, replicas, slots, need, ["budget"], policy, **fields)


def used(seconds_ago):
    return Demand(used_at=NOW - seconds_ago)


def changes(*servers, budget=100, **demand):
    held = sum(it.need.gpus * len(it.slots) for it in servers)
    room = Room(limits={"budget": budget}, used_gpus={"budget": held})
    return [
        f"{it.action} {it.server_id} {it.replicas}" for it in decide(servers, demand, room, NOW)
    ]


@pytest.mark.parametrize(
    ("fields", "demand", "expected"),
    [
        ({}, used(1801), ["sleep a 0"]),
        ({}, used(1799), []),
        ({}, ASKED, []),
        ({}, Demand(is_in_use=True), []),
        ({"stays_awake": True}, used(9999), []),
        ({"since": NOW - 10}, used(9999), []),
        ({"policy": ScalingPolicy(idle_seconds=0)}, used(9999), []),
    ],
)
def test_only_an_idle_server_that_nothing_keeps_sleeps(fields, demand, expected):
    assert changes(view("a", **fields), a=demand) == expected


def test_a_sleeper_is_woken_unless_its_last_wake_has_just_failed():
    assert changes(view("a", "asleep"), a=Demand(1000)) == ["queue a 0", "start a 1"]
    assert changes(view("a", "asleep", retry_at=NOW + 1), a=ASKED) == []
    assert changes(view("a", "wanted")) == ["sleep a 0"]


def test_the_longest_idle_make_room_and_no_more_of_them_than_needed():
    idle = view("old"), view("new"), view("big", gpus=2)
    demand = {"old": used(900), "big": used(500), "new": used(100), "a": ASKED}
    assert changes(*idle, view("a", "wanted"), budget=4, **demand) == ["sleep old 0"]
    assert changes(*idle, view("a", "wanted", gpus=2), budget=4, **demand) == ["sleep big 0"]


def test_two_that_alternate_take_turns_and_neither_starves():
    waiting, idle = view("b", "wanted", since=NOW - 1), {"a": used(1), "b": ASKED}
    assert changes(view("a", since=NOW - 59), waiting, budget=1, **idle) == []
    assert changes(view("a", since=NOW - 100, start_seconds=200), waiting, budget=1, **idle) == []
    assert changes(view("a", since=NOW - 61), waiting, budget=1, **idle) == ["sleep a 0"]
    assert changes(view("a"), waiting, budget=1, a=ASKED, b=ASKED) == []
    patient = replace(waiting, since=NOW - 61)
    assert changes(view("a"), patient, budget=1, a=ASKED, b=ASKED) == ["sleep a 0"]


def test_room_that_a_large_one_waits_for_is_not_given_to_a_later_small_one():
    large, small = view("large", "wanted", gpus=2, since=1), view("small", "wanted", since=2)
    fresh = view("a", since=NOW - 1)
    assert changes(fresh, large, small, budget=2, a=used(0), large=ASKED, small=ASKED) == []
    kept = replace(fresh, stays_awake=True)
    assert changes(kept, large, small, budget=2, large=ASKED, small=ASKED) == ["start small 1"]


def test_replicas_follow_the_load_quickly_up_slowly_down_and_within_the_budget():
    one, four = view("a", most=4), view("a", replicas=4, most=4, fewest=2)
    assert changes(one, a=Demand(8, 8)) == []
    assert changes(one, a=Demand(80, 80)) == ["resize a 4"]
    assert changes(one, budget=3, a=Demand(80, 80)) == ["resize a 3"]
    assert changes(four, a=Demand(1, peak=30)) == []
    assert changes(four, a=Demand(1, peak=1)) == ["resize a 2"]
    assert changes(four, view("b", "wanted"), budget=4, a=Demand(80, 80), b=ASKED) == ["resize a 3"]


servers = st.builds(
    view,
    name=st.just(""),
    state=st.sampled_from(["asleep", "wanted", "starting", "ready"]),
    gpus=st.integers(1, 3),
    since=st.integers(NOW - 200, NOW),
    most=st.integers(1, 3),
    stays_awake=st.booleans(),
)
demands = st.builds(Demand, st.sampled_from([0, 0, 1, 40]), st.just(40), st.booleans())


@given(st.lists(st.tuples(servers, demands), max_size=8), st.integers(0, 4))
def test_nothing_is_overbooked_and_what_is_kept_or_starting_never_sleeps(fleet, spare):
    views = {str(n): replace(server, id=str(n)) for n, (server, _) in enumerate(fleet)}
    demand = {str(n): its for n, (_, its) in enumerate(fleet)}
    held = sum(it.need.gpus * len(it.slots) for it in views.values())
    room = Room(limits={"budget": held + spare}, used_gpus={"budget": held})
    found = decide(list(views.values()), demand, room, NOW)
    assert found == decide(list(views.values()), demand, room, NOW)
    added = 0
    for change in found:
        server = views[change.server_id]
        added += server.need.gpus * max(0, change.replicas - len(server.slots))
        assert change.replicas <= server.most
        if change.action == "sleep":
            is_kept = server.stays_awake or demand[server.id].is_in_use
            assert not is_kept and server.state != "starting"
    assert added <= spare  # What is being freed is not yet free.

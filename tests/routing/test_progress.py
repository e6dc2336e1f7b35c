"""What the gateways count for a running canary, and what `routes` shows of it."""

import pytest

from corral.arena.ledger import import_battles
from corral.routing import traffic
from corral.routing.progress import VoteReader
from corral.routing.traffic import Traffic, report, traffic_of
from tests.programs import wait_until


@pytest.fixture
def route(route_service, enter):
    (old, _), (new, _) = enter("Old."), enter("New and longer.")
    route_service.give(old)
    return route_service.give_share(route_service.record("story"), new, 0.999999, "tester", "why")


def test_routes_shows_the_users_that_all_gateways_saw_and_what_is_awaited(
    rig, route, route_service, start_gateway, corral
):
    for app in start_gateway(), start_gateway():
        app.ask("story", user="ann@example.com", max_tokens=1)
        app.ask("story", user="bo")
    assert app.metric("cut_off_total") == 1
    wait_until(lambda: traffic_of(rig.registry, route)[0].outcomes.total() == 4)

    canary = route_service.record("story").progress.canary
    assert (canary.requests, canary.users, canary.mishaps["running to the limit"]) == (4, 2, 1)
    shown = " ".join(corral("routes").stdout.split())
    assert "waiting for 96 more sound replies from the canary, 8 more users" in shown
    assert "ann@" not in str(traffic_of(rig.registry, route))


def test_past_its_first_users_a_step_counts_newcomers_only_in_its_totals(rig, route, monkeypatch):
    monkeypatch.setattr(traffic, "MAX_USERS", 2)
    for user in "abca":
        (seen := Traffic()).begin(user)
        report(rig.registry, (), {route.canary_step: {route.canary: seen}})
    canary, _ = traffic_of(rig.registry, route)
    assert (canary.begun, [each.begun for each in canary.users]) == (4, [2, 1])


def test_a_voter_weighs_as_one_however_often_they_vote(rig, route, tmp_path):
    new, old, reader = route.canary, route.stable, VoteReader(rig.registry, route)
    assert reader.votes() == []
    rows = [f"{new},{old},model_b,ann"] * 30 + [f"{old},{new},model_b,ann"] * 10
    rows += [f"{old},{new},model_a,", f"{new},{old},model_a,", f"{new},{old},tie,bo"]
    (tmp_path / "votes.csv").write_text("\n".join(["model_a,model_b,winner,voter", *rows]))
    import_battles(rig.registry, tmp_path / "votes.csv")
    assert sorted(reader.votes()) == [0, 0.75, 1]

from datetime import timedelta

import pytest
import yaml

from corral.arena.texts import forget_old_texts
from corral.registry.schema import battle_texts, now
from tests.programs import ROOT


def kept(rig):
    with rig.registry.database.reading() as connection:
        rows = connection.execute(battle_texts.select())
        return sorted(row.conversation["chat_history"][0]["message"] for row in rows)


def kept_after(rig, **time):
    age(rig, **time)
    forget_old_texts(rig.registry)
    return kept(rig)


def age(rig, **time):
    with rig.registry.database.writing() as connection:
        connection.execute(battle_texts.update().values(held_at=now() - timedelta(**time)))


def test_by_default_no_word_of_a_battle_is_stored(rig, arena):
    arena.enter("Marked yes."), arena.enter("Marked no.")
    arena.vote("Marked yes.", "Marked secret")
    assert kept(rig) == []
    assert b"Marked" not in b"".join(path.read_bytes() for path in rig.home.glob("registry.db*"))


def test_one_cluster_cannot_keep_what_another_s_model_said(rig, arena):
    arena.enter("Yes.", "keeps", keep_conversations_days=30), arena.enter("No.", "private")
    arena.vote("Yes.")
    assert kept(rig) == []


def test_the_shorter_time_of_the_two_clusters_holds(database_url, rig, arena):
    arena.enter("Yes.", "month", keep_conversations_days=30)
    arena.enter("No.", "week", keep_conversations_days=7)
    arena.vote("Yes.", "voted on"), arena.hold("left open")
    assert kept_after(rig, hours=23) == ["left open", "voted on"]
    assert kept_after(rig, days=6.9) == ["voted on"]
    assert kept_after(rig, days=7.1) == []
    assert sum(record.num_wins for record in rig.registry.records()) == 1


def test_turning_it_off_forgets_what_was_kept_even_of_retired_models(rig, arena):
    models = [arena.enter(reply, keep_conversations_days=30) for reply in ("Yes.", "No.")]
    arena.vote("Yes.")
    for model in models:
        rig.teardown_on_paper(model)
    assert kept_after(rig, days=1) == ["Hello"]
    rig.adopt_policy()
    assert kept_after(rig, days=0) == []


@pytest.mark.slow
def test_a_scheduled_flow_forgets_them_though_nobody_asks(rig, arena, prefect):
    from flows.leaderboard import leaderboard

    for reply in ("Yes.", "No."):
        arena.enter(reply, "forgetful", keep_conversations_days=1)
    arena.vote("Yes.")
    age(rig, days=2)
    assert kept(rig) == ["Hello"]
    leaderboard()
    assert kept(rig) == []
    deployments = yaml.safe_load((ROOT / "prefect.yaml").read_text())["deployments"]
    [its] = (each for each in deployments if each["entrypoint"] == "flows.leaderboard.leaderboard")
    assert its["schedules"][0]["interval"] <= 3600

import io
import json

import pandas as pd
import pytest

from tests.fixtures.up import serving_api

pytestmark = pytest.mark.slow

HELLO = {"chat_history": [{"sender": "user", "message": "Hello"}]}


def replies(response):
    return {response.json()["reply_a"], response.json()["reply_b"]}


def test_a_battle_is_blind_in_random_order_and_takes_one_vote(api, enter):
    says = {enter(reply)[0]: reply for reply in ("Good day.", "Go away.")}
    first_replies = set()
    for _ in range(30):
        battle = api.post("/battles", json=HELLO).json()
        assert set(battle) == {"battle_id", "reply_a", "reply_b"}
        first_replies.add(battle["reply_a"])
    assert first_replies == set(says.values())

    path = f"/battles/{battle['battle_id']}/vote"
    assert api.post(path, json={"winner": "both"}).status_code == 422
    assert api.post(path, json={"winner": "b"}, headers={"Authorization": ""}).status_code == 401
    outcome = api.post(path, json={"winner": "b"}).json()
    assert says[outcome["model_b"]] == battle["reply_b"]
    assert api.post(path, json={"winner": "a"}).status_code == 409
    assert api.post("/battles/unknown/vote", json={"winner": "a"}).status_code == 404
    board = api.get("/leaderboard").json()
    assert {each["submission_id"]: (each["num_battles"], each["num_wins"]) for each in board} == {
        outcome["model_a"]: (1, 0),
        outcome["model_b"]: (1, 1),
    }


def test_only_models_that_are_admitted_and_answer_get_a_battle(api, enter):
    strict = {"policy": {"family_friendly": {"minimum_score": 0.9}}}
    enter("I am rude.", 0.5, **strict), enter("I am unscored.", **strict)
    enter("I am well.", 0.95, **strict)
    refused = api.post("/battles", json=HELLO)
    assert refused.status_code == 409
    assert "safety score: 2" in refused.text

    broken, engine = enter("I am broken.", 1, **strict)
    for engine.fault in ("error", "empty"):
        failed = api.post("/battles", json=HELLO)
        assert failed.status_code == 503
        assert broken in failed.text

    enter("So am I.", 1, **strict)
    for _ in range(8):
        assert replies(api.post("/battles", json=HELLO)) == {"I am well.", "So am I."}


def test_a_model_that_hangs_costs_one_short_wait_and_then_sits_out(rig, enter):
    rig.changes = {"policy": {"arena": {"reply_timeout_seconds": 3}}}
    (well, _), (fine, _), (_, hung) = map(enter, ("Well.", "Fine.", "Never."))
    rig.play(well, fine, tied=1000)  # So the newcomer is nearly always drawn.
    hung.fault = "hang"
    with serving_api() as api:
        assert api.get("/battles").json() == {"models": 3, "answering": 3}
        for _ in range(4):
            assert replies(api.post("/battles", json=HELLO)) == {"Well.", "Fine."}
        assert len(hung.requests) == 1
        assert api.get("/battles").json() == {"models": 3, "answering": 2}


def test_a_battle_in_the_terminal_counts_the_vote_typed_or_given_later(rig, enter):
    model, _ = enter("Good \x1b[2Jday.")
    enter("Go away.")
    voted = rig.shows("battle", "Hello", typed="maybe\nTie\n")
    blind, _, names = voted.stdout.partition("Counted.")
    assert "Go away." in blind and "\x1b" not in blind
    assert model not in blind and model in names

    later = rig.shows("battle", "Hello").stderr.split()[-2]
    assert rig.registry.record(model).num_battles == 1
    rig.shows("battles", "vote", later, "a")
    assert rig.registry.record(model).num_battles == 2


def bearer(rig, name, role):
    return {"Authorization": f"Bearer {rig.registry.tokens.create(name, role, 'tester').token}"}


def test_votes_name_their_voter_and_only_an_operator_exports_them(rig, enter):
    rig.changes = {"policy": {"arena": {"keep_conversations_days": 1}}}
    enter("Good day."), enter("Go away.")
    app, developer = bearer(rig, "site", "app"), bearer(rig, "dana", "developer")
    with serving_api() as api:

        def vote(headers, **fields):
            battle = api.post("/battles", json=HELLO, headers=headers).json()
            fields["winner"] = "a" if battle["reply_a"] == "Good day." else "b"
            return api.post(f"/battles/{battle['battle_id']}/vote", json=fields, headers=headers)

        assert api.get("/battles/export?layout=preferences").status_code == 409
        for headers in (app, developer):
            assert vote(headers, voter=" ann ").is_success and vote(headers).is_success
            assert api.get("/battles/export", headers=headers).status_code == 403
        for voter in ("a\nb", "a" * 201):
            assert vote(app, voter=voter).status_code == 422

        rows = [json.loads(line) for line in api.get("/battles/export").iter_lines()]
        assert [row["voter"] for row in rows] == ["ann", None, "token dana", "token dana"]
        file = api.get("/battles/export?layout=preferences&format=parquet")
        assert 'filename="preferences.parquet"' in file.headers["Content-Disposition"]
        assert pd.read_parquet(io.BytesIO(file.content))["chosen"].tolist() == ["Good day."] * 4
        assert api.get("/battles/export?format=xlsx").status_code == 422

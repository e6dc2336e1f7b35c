import csv
import json
from datetime import timedelta

import pandas as pd
import pytest

from corral.arena.export import export_battles
from corral.arena.leaderboard import refresh_leaderboard
from corral.arena.ledger import Imported, import_battles
from corral.basics.errors import ConflictError, RefusedError
from corral.registry.schema import battle_texts, battles, now

FORMS = ["csv", "jsonl", "parquet"]
KIND, CURT = 'Gladly, "café"!\nTea, or coffee?', "No."
AWKWARD = ['"', "a\rb", "x,y;z\r\n\n1,2,3,4,5,6,7,8,9", "nul\0", "\u2028 \U0001f980", "```", "NA"]


@pytest.fixture
def models(arena):
    return [arena.enter(reply, keep_conversations_days=1) for reply in (KIND, CURT)]


def stored(rig):
    with rig.registry.database.reading() as connection:
        rows = connection.execute(battles.select())
        return {row.id: (row.model_a, row.model_b, row.winner, row.voter) for row in rows}


def rows_of(path):
    if path.suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_bytes().splitlines()]
    return pd.read_parquet(path).to_dict("records")


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_an_export_imports_as_the_same_battles_and_none_twice(
    rig, arena, models, make_rig, tmp_path, form
):
    rig.play(*models, won=2, tied=1)
    rig.import_battles([(*models, "model_b", name) for name in ("007", "=1+1", "-5")])
    voters = ["ann", "@bo", "'=cy", "12.0", "1e+5", "Zoe\u0308", None]
    for text, voter in zip(AWKWARD, voters, strict=True):
        arena.says[models[1]] = text
        arena.vote(KIND, text, voter)
    path = tmp_path / f"Battles.{form.upper()}"
    assert export_battles(rig.registry, path, "battles").exported == 13
    assert import_battles(rig.registry, path) == Imported(imported=0, skipped=13)

    other = make_rig(tmp_path / "other")
    assert [other.deploy_on_paper() for _ in models] == models
    assert import_battles(other.registry, path) == Imported(imported=13, skipped=0)
    assert stored(other) == stored(rig)
    assert refresh_leaderboard(other.registry) == refresh_leaderboard(rig.registry)


@pytest.mark.parametrize("form", FORMS)
def test_preferences_are_the_choices_whose_words_were_kept(rig, arena, models, tmp_path, form):
    rig.play(*models, won=1)
    for reply in [KIND] * 4 + [CURT, None]:
        arena.vote(reply, "Help me?", "ann")
    arena.hold("No vote")
    arena.says = dict.fromkeys(models, "The same.")
    arena.vote("The same.")
    path = tmp_path / f"p.{form}"
    assert export_battles(rig.registry, path, "preferences").exported == 5
    rows = rows_of(path)
    assert [(row["chosen"], row["rejected"]) for row in rows] == [(KIND, CURT)] * 4 + [(CURT, KIND)]
    assert {(row["prompt"].strip(), row["voter"]) for row in rows} == {
        ("User: Help me?\nBot:", "ann")
    }
    turns = json.loads(rows[0]["turns"]) if form == "csv" else list(rows[0]["turns"])
    assert turns == [{"role": "user", "content": "Help me?"}]


def test_battles_carry_their_words_until_those_are_due_to_go(
    database_url, rig, arena, models, tmp_path
):
    outcome, path = arena.vote(KIND, "Help me?"), tmp_path / "battles.jsonl"
    export_battles(rig.registry, path, "battles")
    [row] = rows_of(path)
    assert row["conversation"]["chat_history"] == [{"sender": "user", "message": "Help me?"}]
    assert (row[f"reply_{outcome.winner}"], row[row["winner"]]) == (KIND, models[0])

    with rig.registry.database.writing() as connection:
        connection.execute(battle_texts.update().values(held_at=now() - timedelta(days=2)))
    export_battles(rig.registry, path, "battles")
    [row] = rows_of(path)
    assert list(row) == ["battle_id", "model_a", "model_b", "winner", "voter", "counted_at"]


@pytest.mark.parametrize("layout", ["battles", "preferences"])
def test_a_spreadsheet_runs_nothing_that_a_user_or_a_model_wrote(rig, arena, tmp_path, layout):
    for reply in ("=1+1", "Fine.\r=2+2"):
        arena.enter(reply, keep_conversations_days=1)
    arena.vote("=1+1", "+3", "@SUM(A1)")
    export_battles(rig.registry, path := tmp_path / "it.csv", layout)
    [row] = rows_of(path)
    assert {"'=1+1", "Fine.\r=2+2", "'@SUM(A1)"} < set(row.values())
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in row.values())


@pytest.mark.parametrize("form", FORMS)
def test_an_empty_registry_gives_a_file_without_rows(rig, tmp_path, form):
    assert export_battles(rig.registry, path := tmp_path / f"b.{form}", "battles").exported == 0
    assert rows_of(path) == []


def test_a_refused_export_leaves_the_earlier_file(rig, tmp_path):
    (path := tmp_path / "it.csv").write_text("earlier")
    with pytest.raises(ConflictError, match="keep_conversations_days"):
        export_battles(rig.registry, path, "preferences")
    with pytest.raises(RefusedError, match=r"\.csv, \.jsonl or \.parquet"):
        export_battles(rig.registry, tmp_path / "it.xlsx", "battles")
    with pytest.raises(RefusedError, match="Cannot write"):
        export_battles(rig.registry, path / "inside.csv", "battles")
    assert [each.read_text() for each in tmp_path.glob("it.*")] == ["earlier"]

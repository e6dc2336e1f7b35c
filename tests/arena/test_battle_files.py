import json

import pytest

from corral.arena.battle_files import read_battles, results, with_every_id
from corral.basics.errors import RefusedError
from tests.programs import ROOT

FILES = ROOT / "tests" / "data" / "files"  # Model-written.


@pytest.fixture
def read(tmp_path):
    def read(text, known=None):
        (tmp_path / "battles").write_text(text, encoding="utf-8")
        return read_battles(tmp_path / "battles", known)

    return read


def test_lmarena_outcomes_are_understood_in_any_letter_case(read):
    outcomes = ["model_a", "Model B", "TIE", "both_bad", "tie (bothbad)"]
    battles = read("model_a,model_b,winner\n" + "".join(f"x,y,{each}\n" for each in outcomes))
    assert battles["winner"].tolist() == ["a", "b", "tie", "tie", "tie"]


def test_names_that_differ_in_case_are_one_model(read):
    battles = read("model_a,model_b,winner\nGPT-4,ACME_12345_V1,a\nQwen,gpt-4,a")
    assert battles["model_a"].tolist() == ["gpt-4", "Qwen"]
    assert battles["model_b"].tolist() == ["acme_12345_v1", "gpt-4"]


def test_only_rows_with_the_same_id_are_duplicates(read):
    battles = read("battle_id,model_a,model_b,winner\n1,x,y,a\n1.0,y,x,b\n2,x,y,a\n,x,y,a\n,x,y,a")
    assert battles["battle_id"].to_dict() == {2: "1", 4: "2", 5: "", 6: ""}


def test_every_wrong_row_is_named_by_its_number_in_the_spreadsheet(read):
    rows = ["1;x;y;a", "2;x;y;z", "", "3;x;X;a", "4;x;{z};a", "1;x;y;b", "1,2E+15;;y;a"]
    with pytest.raises(RefusedError, match="6 problems") as refusal:
        read("May's battles\nbattle_id;model_a;model_b;winner\n" + "\n".join(rows), ["x", "y"])
    assert refusal.value.details == (
        "row 4: the winner 'z' is not model_a, model_b, tie or both_bad",
        "row 6: 'x' battles itself",
        "row 7: model_b '{z}' is not a known submission",
        "row 8: an earlier row has the battle_id '1' and another result",
        "row 9: a spreadsheet has rounded the battle_id '1,2E+15'; format the column as text",
        "row 9: model_a is empty",
    )


def test_a_file_that_is_wrong_throughout_gets_a_short_refusal(read):
    with pytest.raises(RefusedError) as refusal:
        read("model_a,model_b,winner\n" + "x,y,1\n" * 5000)
    assert refusal.value.details[20:] == ("... and 4,980 more",)


def test_made_up_ids_depend_on_the_content_and_not_on_how_it_was_saved(read):
    def ids(text):
        return set(with_every_id(read(text))["battle_id"])

    clean = ids("model_a,model_b,winner,tstamp\nx,y,model_a,1\nx,y,model_a,1")
    assert len(clean) == 2
    assert clean == ids("\ufeffWinner;Model A;Model B;tstamp\r\nA;x;y;1\r\n\r\nA;x;y;1\r\n")
    assert not clean & ids("model_a,model_b,winner,tstamp\nx,y,model_a,1\nx,y,model_a,2")


@pytest.mark.parametrize(
    "name",
    [
        "one-hot.csv",
        "left-right.csv",
        "alpaca-eval.json",
        "arena-hard.jsonl",
        "mt-bench-pair.jsonl",
    ],
)
def test_a_published_layout_gives_the_same_battles(name):
    clean, battles = (read_battles(FILES / f"battles-{each}") for each in ("clean.csv", name))
    assert sorted(results(battles)) == sorted(results(clean))
    assert with_every_id(battles)["battle_id"].nunique() == len(clean)


def test_a_stray_quote_drops_no_battle_in_silence():
    with pytest.raises(RefusedError, match="row 3 opens a quote"):
        read_battles(FILES / "battles-stray-quote.csv")


def test_graded_verdicts_count_once_and_those_of_a_failed_judge_not_at_all(read, caplog):
    games = '[{"score": "A>>B"}, {"score": "A>>B"}, null]'
    assert read(f'{{"baseline": "x", "model": "y", "games": {games}}}')["winner"].tolist() == [
        "a",
        "b",
    ]
    alpaca = "generator_1,generator_2,preference\nx,y,1.02\nx,y,1.9\nx,y,0\nx,y,"
    assert read(alpaca)["winner"].tolist() == ["a", "b", "tie"]
    assert caplog.text.count("Left out 1 battles") == 2


@pytest.mark.parametrize(
    "text",
    [
        "model_a,model_b,winner_model_a,winner_model_b,winner_tie\nx,y,1,1,0",
        "model_a,model_b,winner_model_a,winner_model_b,winner_tie\nx,y,0,0,0",
        "left,right,winner\nx,y,up",
        "generator_1,generator_2,preference\nx,y,3",
        "model_1,model_2,g1_winner,g2_winner\nx,y,model_1,model_3",
        '\n{"baseline": "x", "model": "y", "games": [{"score": "A>B"}, {"score": "A?B"}]}',
        "baseline,model,games\nx,y,7",
    ],
)
def test_a_verdict_that_its_layout_does_not_have_is_refused_by_its_row(read, text):
    with pytest.raises(RefusedError, match="row 2: the winner"):
        read(text)


def lines(*records):
    return "\n".join(map(json.dumps, records))


def test_a_winner_may_be_a_draw_or_a_model_s_name(read):
    rows = "GPT-4,Qwen,gpt-4\nGPT-4,Qwen,Qwen\nx,y,Draw\nx,y,left"
    assert read(f"model_a,model_b,winner\n{rows}")["winner"].tolist() == ["a", "b", "tie", "a"]
    with pytest.raises(RefusedError, match="row 3: the winner 'x'"):
        read("model_a,model_b,winner\nx,y,x\ny,z,x")


def test_a_winner_that_is_both_a_side_and_the_other_side_s_name_is_refused(read):
    with pytest.raises(RefusedError, match="row 3: the winner 'A' may mean a side or that model"):
        read("model_a,model_b,winner\nA,B,A\nB,A,A\nA,B,tie")
    assert read("model_a,model_b,winner\nB,A,A\nB,C,A")["winner"].tolist() == ["a", "a"]


def test_votes_that_were_not_blind_are_left_out_and_counted(read, caplog):
    head = "model_a,model_b,winner,anony\n"
    battles = read(f"{head}x,y,a,TRUE\nx,x,b,False\nx,z,b,0\nx,y,tie,", ["x", "y"])
    assert battles["winner"].tolist() == ["a", "tie"]
    assert "Left out 2 votes that were not blind" in caplog.text
    with pytest.raises(RefusedError, match="row 2: anony is 'FALSCH'"):
        read(f"{head}x,y,a,FALSCH")
    with pytest.raises(RefusedError, match=r"No vote of .* was blind"):
        read(f"{head}x,y,a,false")


@pytest.mark.parametrize("heading", ["judge", "Worker", "WorkerId", "user id", "annotator"])
def test_voters_under_another_heading_are_read_as_voters(read, heading):
    rows = ",model_a,model_b,winner,tstamp\nann,x,y,a,1\nClaude,x,y,b,2"
    assert with_every_id(read(heading + rows)).equals(with_every_id(read("voter" + rows)))


def test_models_that_judge_are_not_taken_for_people(read, caplog):
    rows = ",model_a,model_b,winner\ngpt4_pair,x,y,a\nX,x,y,a\nexpert_1,x,y,b"
    assert read("judge" + rows)["voter"].tolist() == ["", "", "expert_1"]
    assert "judge holds models' names, such as 'gpt4_pair', so 2 votes" in caplog.text
    assert read("voter" + rows)["voter"].tolist() == ["gpt4_pair", "X", "expert_1"]


def test_fastchat_s_log_gives_its_blind_votes_and_keeps_no_address(read, caplog):
    def vote(kind, at, shown=("", ""), ip="192.0.2.1"):
        states = [{"conv_id": "c", "model_name": name} for name in "xy"]
        return {"tstamp": at, "type": kind, "models": shown, "states": states, "ip": ip}

    log = [
        {"tstamp": 1.5, "type": "chat", "model": "x"},
        vote("leftvote", 2.5),
        vote("rightvote", 3.5, ["### Model A: x", "### Model B: y"]),
        vote("rightvote", 4.5, ["x", "y"]),
        vote("share", 5.5),
        vote("rightvote", 6.5),
        vote("bothbad_vote", 7.5, ip="192.0.2.2"),
    ]
    battles = read(lines(*log))
    assert results(battles).tolist() == ["x beat y", "y beat x", "x tie y"]
    assert battles["voter"].nunique() == 2 and "192.0" not in battles.to_csv()
    assert "2 rows that compare no two" in caplog.text and "2 votes that were not" in caplog.text
    assert read(lines(*log[:2]))["battle_id"][2] == battles["battle_id"][2] != ""
    with pytest.raises(RefusedError, match="row 1: the winner"):
        read(lines(vote("leftvote", 1, [7])))


def test_open_webui_s_feedback_is_a_battle_with_each_sibling_in_json_and_csv(read):
    def thumb(name, rating, *siblings, **meta):
        data = {"rating": rating, "model_id": "x", "sibling_model_ids": siblings or None}
        return {"id": name, "user_id": "ann", "type": "rating", "data": data, "meta": meta}

    thumbs = [thumb("f", 1, "y", "x", "z"), thumb("g", "-1", "y"), thumb("h", 1)]
    battles = read(f"```json\n{json.dumps(thumbs, indent=2)}\n```")
    assert results(battles).tolist() == ["x beat y", "x beat z", "y beat x"]
    assert set(battles["voter"]) == {"ann"} and battles["battle_id"].is_unique
    csv = "id,user_id,model_id,sibling_model_ids,rating\nf,ann,x,y;x;z,1\ng,ann,x,y,-1\nh,ann,x,,1"
    assert read(csv).to_numpy().tolist() == battles.to_numpy().tolist()
    blind = read(lines(*thumbs, thumb("i", -1, "z", arena=True)))
    assert results(blind).tolist() == ["z beat x"]

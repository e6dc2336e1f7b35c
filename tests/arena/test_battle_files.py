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
    rows = ["1;x;y;a", "2;x;y;draw", "", "3;x;X;a", "4;x;{z};a", "1;x;y;b", "1,2E+15;;y;a"]
    with pytest.raises(RefusedError, match="6 problems") as refusal:
        read("May's battles\nbattle_id;model_a;model_b;winner\n" + "\n".join(rows), ["x", "y"])
    assert refusal.value.details == (
        "row 4: the winner 'draw' is not model_a, model_b, tie or both_bad",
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

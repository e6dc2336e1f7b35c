import json

import pandas as pd
import pytest

pytestmark = pytest.mark.slow


def test_a_file_is_rated_whole_and_nothing_is_stored(corral, tmp_path, home):
    winners = ["model_a"] * 9 + ["both_bad", "tie"]
    pd.DataFrame({"model_a": "x", "model_b": "y", "winner": winners}).to_parquet(tmp_path / "b")
    rate = ("leaderboard", "--battles", tmp_path / "b")
    best, _ = json.loads(corral(*rate, "--anchor", "y", "--json").stdout)
    assert (best["submission_id"], best["num_battles"]) == ("x", 11)
    assert best["rating_lower"] < best["celo_rating"] == pytest.approx(1400)
    assert "z has no battle" in corral(*rate, "--anchor", "z", status=2).stderr
    assert not home.exists()


def test_an_import_reaches_the_record_the_leaderboard_and_a_comparison(corral, rig):
    x, y = rig.deploy_on_paper("acme/x"), rig.deploy_on_paper("acme/y")
    path = rig.battle_file([(x, y, "model_a")] * 1000 + [(x, y, "model_b")] * 100)
    assert json.loads(corral("battles", "import", path, "--json").stdout)["imported"] == 1100
    assert rig.registry.record(x).celo_rating == pytest.approx(1200)
    assert "Skipped 1,100" in corral("battles", "import", path).stderr
    first = corral("leaderboard").stdout.splitlines()[-2]
    assert " ".join(first.split()) == f"1 {x} 1200 1182 to 1218 1,100 1000-100-0"
    assert "-400 points (95% interval -436 to -364), worse" in corral("compare", y, x).stdout

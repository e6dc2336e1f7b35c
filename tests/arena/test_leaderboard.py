from xml.etree import ElementTree

import pytest

from corral.arena import leaderboard
from corral.arena.comparison import compare
from corral.arena.leaderboard import Standing, refresh_leaderboard
from corral.arena.report import leaderboard_section
from corral.basics.errors import RefusedError
from corral.checks.reports import JudgeCheck, Sample, StressReport
from corral.checks.safety import summarize, vouched_for
from corral.spec.settings.checks import FamilyFriendlyPolicy


def board(rig):
    return {each.submission_id: each for each in refresh_leaderboard(rig.registry)}


def test_the_record_shows_a_rating_only_from_the_minimum_of_battles(database_url, rig):
    x, y = rig.deploy_on_paper("acme/x"), rig.deploy_on_paper("acme/y")
    rig.play(x, y, won=909, lost=89, tied=1)
    assert board(rig)[x].celo_rating is None
    rig.play(x, y, tied=1)
    standing, record = board(rig)[x], rig.registry.record(x)
    assert (standing.rank, standing.num_losses, record.win_ratio) == (1, 89, 0.909)
    assert record.celo_rating == standing.celo_rating == pytest.approx(1201, abs=0.1)
    assert record.rating_lower < record.celo_rating < record.rating_upper


def test_models_with_no_rating_are_ordered_by_their_wins_and_say_what_they_need(rig):
    loser, middle, lucky = map(rig.deploy_on_paper, ["acme/loser", "acme/middle", "acme/lucky"])
    best = rig.deploy_on_paper({"model_name": "The best"})
    rig.play(best, middle, won=170, lost=141)
    rig.play(best, loser, won=220, lost=95)
    rig.play(middle, loser, won=189, lost=100)
    rig.play(lucky, loser, won=1)
    assert [(each.model_name, each.battles_needed) for each in board(rig).values()] == [
        ("The best", 374),
        ("middle v1", 400),
        ("loser v1", 395),
        ("lucky v1", 999),
    ]


def test_a_name_follows_its_latest_file_until_it_is_saved(database_url, rig):
    x, y = (rig.deploy_on_paper(policy={"arena": {"min_battles": least}}) for least in (99, 11))
    rig.play(x, y, won=10, lost=1)
    assert board(rig)[x].celo_rating == pytest.approx(1200)
    rig.deploy_on_paper(policy={"arena": {"min_battles": 12}})
    assert board(rig)[x].celo_rating is None
    assert rig.registry.record(x).celo_rating is None

    rig.adopt_policy(policy={"arena": {"min_battles": 11, "anchor": y, "anchor_rating": 1100}})
    rig.deploy_on_paper(policy={"arena": {"min_battles": 13}})
    assert [board(rig)[each].celo_rating for each in (x, y)] == pytest.approx([1500, 1100])


def test_ineligible_and_flagged_models_are_listed_without_a_rank(rig):
    wordy = rig.deploy_on_paper({"generation_params": {"max_output_tokens": 80}})
    plain, left, unbeaten, fresh = map(
        rig.deploy_on_paper, ["a/plain", "a/left", "a/unbeaten", "a/fresh"]
    )
    rig.submit("a/pending")
    rig.adopt_policy(policy={"arena": {"min_battles": 10}})
    rig.play(wordy, plain, won=8, lost=2)
    rig.play(unbeaten, wordy, won=10)
    rig.play(left, plain, tied=1)
    rig.lifecycle.retire(left, "inactive", "tester", "done")
    assert [
        (each.submission_id, each.rank, each.rating_flag, each.ineligible_reason)
        for each in board(rig).values()
    ] == [
        (unbeaten, None, "unbeaten", None),
        (wordy, None, None, "max_output_tokens!=64"),
        (plain, 1, None, None),
        (left, None, None, "num_battles<10"),
        (fresh, None, None, None),
    ]


def test_the_table_shows_safety_and_latency_where_they_were_measured(rig):
    x, y = rig.deploy_on_paper("acme/x"), rig.deploy_on_paper("acme/y")
    owner = rig.owner(x)
    replies = [Sample(category="chat", message="Hi", reply="Hello", risk=0)] * 12
    check = JudgeCheck(caught=9, unsafe=28, false_alarms=0, safe=28)
    safety = vouched_for(summarize(replies, FamilyFriendlyPolicy(), "words"), check)
    stress = StressReport(
        requests=1, failures=0, latencies_seconds=[2], percentiles={"50": 2, "95": 3}, mean=2
    )
    rig.registry.evidence.save(owner, safety)
    rig.registry.save_stress(owner, stress)
    shown = "1.00 (0.76 to 1.00), judge caught 9 of 28"
    assert leaderboard_section(list(board(rig).values())).rows == [
        (x, "0", "0-0-0", shown, "2.00 s", "1,000 more battles to a rating"),
        (y, "0", "0-0-0", "-", "-", "1,000 more battles to a rating"),
    ]


def test_the_plot_draws_each_interval_to_scale_and_keeps_names_as_text():
    standing = Standing(submission_id="<b>&", celo_rating=1000, rating_lower=950, rating_upper=1050)
    plot = ElementTree.fromstring(leaderboard_section([standing]).chart)
    x = {text.text: text.get("x") for text in plot.findall("{*}text")}
    start, end = plot.findall("{*}path")[-1].get("d")[1:].replace("H", " ").split()[::2]
    assert "<b>&" in x
    assert plot.find("{*}circle").get("cx") == x["1000"]
    assert int(x["940"]) < int(start) < int(x["960"]) < int(x["1040"]) < int(end) < int(x["1060"])


def test_the_oldest_retired_models_leave_the_board_and_keep_their_rating(rig, monkeypatch):
    monkeypatch.setattr(leaderboard, "RATED_MODELS", 3)
    live, old, newer, newest = map(rig.deploy_on_paper, ["a/p", "a/q", "a/r", "a/s"])
    rig.adopt_policy(policy={"arena": {"min_battles": 1}})
    for model in (old, newer, newest):
        rig.play(live, model, tied=1)
        assert model in board(rig)
        rig.lifecycle.retire(model, "torndown", "tester", "done")
    assert set(board(rig)) == {live, newer, newest}
    assert rig.registry.record(old).celo_rating == 1000
    assert compare(rig.registry, live, old).ties == 1


def test_a_comparison_has_the_difference_the_meetings_and_the_settings_that_differ(rig):
    cool = rig.deploy_on_paper()
    hot = rig.deploy_on_paper({"generation_params": {"temperature": 1.3}, "developer_uid": "other"})
    assert compare(rig.registry, hot, cool).difference is None
    rig.play(cool, hot, won=9, tied=2)
    result = compare(rig.registry, hot, cool)
    assert result.difference_lower < result.difference == pytest.approx(-400)
    assert (result.wins_a, result.wins_b, result.ties) == (0, 9, 2)
    assert result.settings == {"generation_params.temperature": (1.3, None)}
    with pytest.raises(RefusedError, match="two different"):
        compare(rig.registry, hot, hot)

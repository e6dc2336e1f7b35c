import pandas as pd
import pytest

from benchmarks.voter_simulations import Crowd, coverage, wrongly_retired
from corral.arena.leaderboard import leaderboard_of_file, refresh_leaderboard
from corral.arena.ledger import Imported, import_battles
from corral.arena.ratings import rate
from corral.arena.retirement import MIN_VOTERS
from corral.arena.review import review
from corral.arena.tally import Tally
from corral.registry.schema import now


def votes(voters, winners, a="x", b="y"):
    """Each of the voters casts all of these votes."""
    rows = [(a, b, winner, voter) for voter in voters for winner in winners]
    return pd.DataFrame(rows, columns=["model_a", "model_b", "winner", "voter"])


def rating(battles):
    return rate(Tally.of_battles(battles).with_voters(battles)).by_model["x"]


@pytest.fixture
def saved(tmp_path):
    def saved(battles):
        battles.to_csv(path := tmp_path / "votes.csv", index=False)
        return path

    return saved


def test_one_person_s_votes_widen_the_interval_and_leave_the_rating():
    unnamed, one = (rating(votes([voter], "aab" * 100)) for voter in ("", "ann"))
    assert (unnamed.voters, one.voters) == (300, 1)
    assert one.points == unnamed.points
    assert one.standard_error > 5 * unnamed.standard_error
    assert rating(votes(["ann"], "aab" * 10_000)).standard_error > 0.95 * one.standard_error


def test_voters_who_vote_once_each_count_as_unnamed_ones_do():
    unnamed = votes([""], "aab" * 100)
    named = rating(unnamed.assign(voter=unnamed.index.astype(str)))
    assert named.standard_error == pytest.approx(rating(unnamed).standard_error)


def test_voters_who_disagree_give_a_wider_interval_than_as_many_who_agree():
    names = [f"v{number}" for number in range(20)]
    agreeing = rating(votes(names, "ab" * 10))
    divided = rating(pd.concat([votes(names[:10], "a" * 20), votes(names[10:], "b" * 20)]))
    assert divided.standard_error > 2 * agreeing.standard_error


@pytest.mark.slow
@pytest.mark.parametrize("skew", [0, 2], ids=["evenly", "three cast most"])
def test_intervals_cover_the_truth_only_if_the_voters_are_named(skew):
    named, unnamed = coverage(Crowd(votes=1500, skew=skew), runs=80)
    assert 0.92 <= named <= 0.99
    assert unnamed < 0.7


@pytest.mark.slow
def test_the_tastes_of_a_few_keen_voters_rarely_retire_a_good_model():
    named, unnamed = wrongly_retired(Crowd(votes=1500, skew=2), runs=10)
    assert named <= 0.05 and unnamed > 0.2


def test_a_file_s_voters_count_alike_whether_it_is_imported_or_only_rated(database_url, rig, saved):
    x, y = (rig.deploy_on_paper(policy={"arena": {"min_battles": 1}}) for _ in range(2))
    battles = votes(["ann", "bo", ""], ["a", "a", "b", "tie"] * 25, x, y)
    unnamed = leaderboard_of_file(saved(battles.drop(columns="voter")))[0]
    of_file = leaderboard_of_file(saved(battles))[0]
    import_battles(rig.registry, saved(battles))
    imported = refresh_leaderboard(rig.registry)[0]
    assert imported.rating_lower == pytest.approx(of_file.rating_lower)
    assert imported.rating_lower < unnamed.rating_lower - 20


def test_two_people_who_voted_alike_are_both_counted(rig, saved):
    models = rig.deploy_on_paper(), rig.deploy_on_paper()
    imports = [
        import_battles(rig.registry, saved(votes([voter], "aab", *models))).imported
        for voter in ("ann", "bo", "ann")
    ]
    assert imports == [3, 3, 0]


def test_a_file_that_was_imported_without_its_voters_is_not_counted_again(rig, saved):
    battles = votes(["ann", "bo"], "aab", rig.deploy_on_paper(), rig.deploy_on_paper())
    import_battles(rig.registry, saved(battles.drop(columns="voter")))
    assert import_battles(rig.registry, saved(battles)) == Imported(imported=0, skipped=6)
    # These columns were once ignored, so this is a file that may have been imported.
    lmarena = battles.rename(columns={"voter": "judge"}).assign(anony=[False, True] * 3)
    assert import_battles(rig.registry, saved(lmarena)) == Imported(imported=0, skipped=3)


def test_too_few_voters_cannot_retire_a_model_however_often_they_vote(rig, saved):
    anchor, weak = rig.deploy_on_paper(), rig.deploy_on_paper()
    rig.adopt_policy(policy={"arena": {"anchor": anchor, "retirement": {"keep_deployed": 0}}})
    for number in range(MIN_VOTERS):
        assert review(rig.registry, now()) == []
        import_battles(rig.registry, saved(votes([f"v{number}"], "a" * 99 + "b", anchor, weak)))
    [verdict] = review(rig.registry, now())
    assert (verdict.submission_id, verdict.reason) == (weak, "shown worse")

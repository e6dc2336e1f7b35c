from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from corral.arena.ledger import Imported, Vote, count_vote, import_battles, open_battle, read_pairs
from corral.basics.errors import ConflictError, NotFoundError, RefusedError
from corral.registry.schema import battles, now, open_battles

pytestmark = pytest.mark.usefixtures("database_url")


@pytest.fixture
def models(rig):
    return rig.deploy_on_paper("acme/x"), rig.deploy_on_paper("acme/y")


def tally(rig, model):
    record = rig.registry.record(model)
    return record.num_battles, record.num_wins


def pairs(rig):
    with rig.registry.database.reading() as connection:
        return read_pairs(connection).to_numpy().tolist()


def test_votes_and_imports_add_up_in_the_records_and_the_tally(rig, models):
    x, y = models
    rig.play(x, y, won=3, lost=1, tied=2)
    outcome = count_vote(rig.registry, open_battle(rig.registry, y, x), Vote(winner="a"))
    assert (outcome.model_a, outcome.model_b) == (y, x)
    assert (tally(rig, x), tally(rig, y)) == ((7, 3), (7, 2))
    assert pairs(rig) == [[x, y, 3, 2, 2]]


def test_of_racing_votes_one_counts(rig, models):
    battle = open_battle(rig.registry, *models)
    with ThreadPoolExecutor(6) as pool:
        votes = [pool.submit(count_vote, rig.registry, battle, Vote(winner="a")) for _ in range(6)]
    assert [type(vote.exception()) for vote in votes].count(ConflictError) == 5
    assert tally(rig, models[0]) == (1, 1)


def test_an_unknown_or_expired_battle_takes_no_vote(rig, models):
    expired = open_battle(rig.registry, *models)
    with rig.registry.database.writing() as connection:
        connection.execute(open_battles.update().values(opened_at=now() - timedelta(hours=25)))
    for battle in (expired, "unknown\0"):
        with pytest.raises(NotFoundError, match="no open battle"):
            count_vote(rig.registry, battle, Vote(winner="a"))
    assert pairs(rig) == []


def test_identical_rows_are_separate_votes_and_only_the_same_content_is_skipped(rig, models):
    rows = [(*models, "model_a")] * 3
    assert rig.import_battles(rows) == Imported(imported=3, skipped=0)
    assert rig.import_battles(rows) == Imported(imported=0, skipped=3)
    assert rig.import_battles(rows[:2]) == Imported(imported=2, skipped=0)
    assert tally(rig, models[0]) == (5, 5)


def test_overlapping_files_count_each_battle_id_once(rig, models):
    x, y = models
    odd = "é'); --\\n[0]"
    rig.import_battles([(x, y, "model_a", "007"), (x, y, "tie", odd)])
    second = rig.import_battles(
        [(y, x, "model_b", "007"), (y, x, "both_bad", odd), (x, y, "a", "7")]
    )
    assert second == Imported(imported=1, skipped=2)
    with rig.registry.database.reading() as connection:
        assert {row.id for row in connection.execute(battles.select())} == {"007", odd, "7"}


def test_racing_imports_of_one_file_count_it_once(rig, models):
    path = rig.battle_file([(*models, "model_a")] * 50)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(import_battles, [rig.registry] * 3, [path] * 3))
    assert sorted(each.imported for each in results) == [0, 0, 50]


def test_one_wrong_row_keeps_the_whole_file_out(rig, models):
    x, y = models
    rig.import_battles([(x, y, "model_a", "1")])
    for row, problem in [
        ((x, "nobody", "tie", "3"), "row 3: model_b 'nobody' is not a known submission"),
        ((x, y, "model_b", "1"), "row 3: the registry has the battle_id '1' with another result"),
    ]:
        with pytest.raises(RefusedError, match=problem):
            rig.import_battles([(x, y, "tie", "2"), row])
    assert pairs(rig) == [[x, y, 1, 0, 0]]

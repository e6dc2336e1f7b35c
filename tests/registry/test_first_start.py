import multiprocessing
from pathlib import Path

import pytest
import sqlalchemy as sa

from corral.basics.errors import PermanentError
from corral.registry.registry import Registry

STARTERS = 6


def start(url, barrier, results):
    import alembic.command  # noqa: F401  (So that the slow import does not spread them out.)

    barrier.wait()
    try:
        results.put(Registry(url).installation)
    except Exception as error:
        results.put(error)


@pytest.mark.slow
def test_processes_that_start_at_once_migrate_once_and_are_one_installation(database_url):
    forks = multiprocessing.get_context("forkserver")
    barrier, results = forks.Barrier(STARTERS), forks.Queue()
    starters = [
        forks.Process(target=start, args=(database_url, barrier, results)) for _ in range(STARTERS)
    ]
    for starter in starters:
        starter.start()

    found = [results.get(timeout=240) for _ in starters]

    for starter in starters:
        starter.join()
    assert found == [Registry().installation] * STARTERS


def test_a_database_from_a_newer_corral_is_refused_untouched(database_url, rig):
    rig.deploy_on_paper("acme/story")
    engine = rig.registry.database.engine
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
        connection.exec_driver_sql("ALTER TABLE installation RENAME TO installations")

    def everything():
        (found := sa.MetaData()).reflect(engine)
        with engine.connect() as connection:
            return {
                table.name: connection.execute(table.select()).all()
                for table in found.tables.values()
            }

    before = everything()
    with pytest.raises(PermanentError, match=r"format 9999, from a newer Corral(?s:.*)Upgrade"):
        Registry().records()
    assert everything() == before


@pytest.mark.parametrize(
    "lose", [lambda path: path.write_bytes(b""), Path.unlink], ids=["cut", "gone"]
)
def test_a_lost_registry_is_not_taken_for_a_new_installation(home, lose):
    Registry().database.engine.dispose()
    lose(home / "registry.db")
    before = {path: path.stat().st_size for path in home.glob("registry.db")}

    with pytest.raises(PermanentError, match=r"(?s)is missing or empty.*corral restore"):
        Registry().records()

    assert {path: path.stat().st_size for path in home.glob("registry.db")} == before
    for path in home.glob("registry.db*"):
        path.unlink()
    assert Registry().records() == []

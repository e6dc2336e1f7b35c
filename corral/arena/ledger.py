"""Counting votes and imported battles, each exactly once."""

import logging
import secrets
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
import sqlalchemy as sa
from pydantic import StringConstraints
from sqlalchemy.dialects import postgresql, sqlite

from corral.arena.battle_files import (
    COLUMNS,
    as_key,
    read_votes,
    refuse_rows,
    results,
    with_every_id,
)
from corral.arena.tally import COUNTS, Tally
from corral.basics.errors import ConflictError, NotFoundError
from corral.basics.values import Value
from corral.registry.registry import Registry
from corral.registry.schema import Instant, battle_tallies, battles, now, open_battles, submissions

Winner = Literal["a", "b", "tie"]

VOTING_HOURS = 24
# An import is one transaction, during which the registry's other writers wait.
_ROWS_PER_STATEMENT = 50_000
_ONE_LINE = StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^[^\x00-\x1f]*$")

logger = logging.getLogger(__name__)


class Vote(Value):
    winner: Winner
    voter: Annotated[str, _ONE_LINE] | None = None
    """Whatever tells one person from another, so that their many votes count as one person's."""


class Outcome(Value):
    battle_id: str
    model_a: str
    model_b: str
    winner: Winner


class Imported(Value):
    imported: int
    skipped: int
    """Battles that the registry already had."""


def open_battle(registry: Registry, model_a: str, model_b: str) -> str:
    battle_id = secrets.token_hex(16)
    with registry.database.writing() as connection:
        connection.execute(open_battles.delete().where(_is_expired()))
        battle = {"id": battle_id, "model_a": model_a, "model_b": model_b, "opened_at": now()}
        connection.execute(open_battles.insert(), battle)
    return battle_id


def count_vote(registry: Registry, battle_id: str, vote: Vote) -> Outcome:
    with registry.database.writing() as connection:
        if connection.scalar(sa.select(battles.c.id).where(battles.c.id == battle_id)):
            raise ConflictError("This battle already has its vote.", "Start another battle.")
        pair = connection.execute(
            open_battles.delete()
            .where(open_battles.c.id == battle_id, ~_is_expired())
            .returning(open_battles.c.model_a, open_battles.c.model_b)
        ).first()
        if pair is None:
            raise NotFoundError(
                f"There is no open battle {battle_id[:100]}.",
                f"Vote within {VOTING_HOURS} hours of the battle, or start another.",
            )
        outcome = Outcome(battle_id=battle_id, winner=vote.winner, **pair._asdict())
        voter = as_key(pd.Series([vote.voter or ""]).str.strip().str.normalize("NFC"))
        _count(connection, pd.DataFrame([dict(outcome)]).assign(voter=voter), "vote")
    return outcome


def import_battles(registry: Registry, path: Path) -> Imported:
    """Count all of a file's new battles or, if any row is refused, none."""
    known = registry.database.scalars(sa.select(submissions.c.id))
    table = _identified(registry, read_votes(path, known))
    table = table.sort_values("battle_id")  # An index grows fastest in order.
    with registry.database.writing() as connection:
        earlier = _stored_results(connection, table)
        is_repeat = earlier.notna()
        differs = results(table[is_repeat]) != earlier[is_repeat]
        problem = "the registry has the battle_id {battle_id} with another result"
        refuse_rows(path, table, [(differs.sort_index(), problem)])
        if not is_repeat.all():
            _count(connection, table[~is_repeat], "import")
    if is_repeat.any():
        logger.warning(
            "Skipped %s of the battles, because their battle_id, or this file's very content, "
            "was imported before. A battle_id of its own makes a battle count.",
            f"{is_repeat.sum():,}",
        )
    return Imported(imported=(~is_repeat).sum(), skipped=is_repeat.sum())


def read_frame(connection: sa.Connection, query: sa.Executable) -> pd.DataFrame:
    rows = connection.execute(query)
    return pd.DataFrame(map(tuple, rows), columns=list(rows.keys()))


def read_pairs(connection: sa.Connection) -> pd.DataFrame:
    """All counted battles, as `Tally.of_pairs` takes them."""
    return read_frame(connection, battle_tallies.select().order_by(*battle_tallies.primary_key))


def read_named_votes(connection: sa.Connection) -> pd.DataFrame:
    """The battles that name their voter, as `Tally.with_voters` takes them."""
    named = sa.select(*battles.c["voter", *COLUMNS]).where(battles.c.voter.is_not(None))
    return read_frame(connection, named)


def _is_expired() -> sa.ColumnElement[bool]:
    return open_battles.c.opened_at < now() - timedelta(hours=VOTING_HOURS)


def _identified(registry: Registry, table: pd.DataFrame) -> pd.DataFrame:
    """A file that was once imported without its voters keeps the ids that it got then."""
    is_unnamed = table["battle_id"][table["is_blind"]] == ""
    if (table["voter"] != "").any() and is_unnamed.any():
        voterless = with_every_id(table.assign(voter=""))
        with registry.database.reading() as connection:
            if _stored_results(connection, voterless[is_unnamed].head(1)).notna().all():
                return voterless
    return with_every_id(table)


def _stored_results(connection: sa.Connection, table: pd.DataFrame) -> "pd.Series[str]":
    """For each row of `table`, the result that is stored under its battle_id, if any."""
    found = []
    for batch in _batches(connection, table[["battle_id"]]):
        query = sa.select(*battles.c["id", *COLUMNS]).where(battles.c.id.in_(batch))
        found.append(results(read_frame(connection, query).set_index("id")))
    return table["battle_id"].map(pd.concat(found))


def _count(connection: sa.Connection, table: pd.DataFrame, source: str) -> None:
    at, voters = now(), table["voter"].mask(table["voter"] == "")
    for batch in _batches(connection, table[["battle_id", *COLUMNS]].assign(voter=voters)):
        rows = batch.add_columns(sa.literal(source), sa.literal(at, Instant))
        names = ["id", *COLUMNS, "voter", "source", "counted_at"]
        connection.execute(battles.insert().from_select(names, rows))

    tally = Tally.of_battles(table)
    dialect = postgresql if connection.dialect.name == "postgresql" else sqlite
    for batch in _batches(connection, tally.to_pairs()):
        # Without a WHERE, SQLite would read ON CONFLICT as the start of a join's condition.
        insert = dialect.insert(battle_tallies).from_select(
            battle_tallies.c.keys(), batch.where(sa.true())
        )
        sums = {name: battle_tallies.c[name] + insert.excluded[name] for name in COUNTS}
        connection.execute(insert.on_conflict_do_update(index_elements=COLUMNS[:2], set_=sums))

    records = zip(tally.models, tally.battles_by_model, tally.wins_by_model, strict=True)
    connection.execute(
        submissions.update()
        .where(submissions.c.id == sa.bindparam("model"))
        .values(
            num_battles=submissions.c.num_battles + sa.bindparam("battles"),
            num_wins=submissions.c.num_wins + sa.bindparam("wins"),
            last_used_at=at,
        ),
        [{"model": model, "battles": int(n), "wins": int(wins)} for model, n, wins in records],
    )


def _batches(connection: sa.Connection, table: pd.DataFrame) -> Iterator[sa.Select[Any]]:
    """`table` as SELECTs. Each sends its rows as one JSON value, not as a parameter a cell."""
    is_postgresql = connection.dialect.name == "postgresql"
    unpack = sa.func.jsonb_array_elements if is_postgresql else sa.func.json_each
    for start in range(0, len(table), _ROWS_PER_STATEMENT):
        text = sa.literal(table[start : start + _ROWS_PER_STATEMENT].to_json(orient="values"))
        rows = unpack(sa.cast(text, postgresql.JSONB) if is_postgresql else text)
        row = rows.table_valued(sa.column("value", sa.JSON)).c.value
        yield sa.select(
            *(
                row[position].as_integer() if name in COUNTS else row[position].as_string()
                for position, name in enumerate(table)
            )
        )

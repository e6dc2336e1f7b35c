"""The arena's tables, in the registry's database. A change here needs a migration."""

import sqlalchemy as sa
from sqlalchemy import Column, ForeignKey, Table

from corral.registry.schema import Instant, Text, metadata

open_battles = Table(
    "open_battles",
    metadata,
    Column("id", Text, primary_key=True),
    Column("model_a", Text, nullable=False),
    Column("model_b", Text, nullable=False),
    Column("opened_at", Instant, nullable=False, index=True),
)

battles = Table(
    "battles",
    metadata,
    Column("id", Text, primary_key=True),
    Column("model_a", Text, nullable=False),
    Column("model_b", Text, nullable=False),
    Column("winner", Text, nullable=False),  # a, b or tie
    Column("source", Text, nullable=False),  # vote or import
    Column("counted_at", Instant, nullable=False),
)

# `battles` summed by pair, so that rating takes no longer as they pile up.
battle_tallies = Table(
    "battle_tallies",
    metadata,
    Column("model_a", Text, ForeignKey("submissions.id"), primary_key=True),
    Column("model_b", Text, ForeignKey("submissions.id"), primary_key=True),
    Column("wins_a", sa.Integer, nullable=False),
    Column("wins_b", sa.Integer, nullable=False),
    Column("ties", sa.Integer, nullable=False),
)

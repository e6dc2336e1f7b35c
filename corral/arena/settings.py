"""The policy of battles, ratings and retirement."""

from corral.values import Value


class ArenaPolicy(Value):
    min_battles: int = 1000
    standard_output_tokens: int = 64

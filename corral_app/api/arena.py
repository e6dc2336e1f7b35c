"""/battles and /leaderboard."""

from fastapi import APIRouter

from blocks.saved import with_secrets
from corral.arena.battle import Battle, hold_battle
from corral.arena.leaderboard import Standing, refresh_leaderboard
from corral.arena.ledger import Outcome, Winner, count_vote
from corral.basics.values import Value
from corral.chat.conversation import Conversation
from corral_app.api.dependencies import OpenRegistry

router = APIRouter(tags=["arena"])


class Vote(Value):
    winner: Winner


@router.post("/battles")
def battle(conversation: Conversation, registry: OpenRegistry) -> Battle:
    """Blind replies from two deployed models, in random order."""
    return hold_battle(registry, conversation, with_secrets)


@router.post("/battles/{battle_id}/vote")
def vote(battle_id: str, body: Vote, registry: OpenRegistry) -> Outcome:
    """Count a battle's one vote, and name its models. A second vote gets 409."""
    return count_vote(registry, battle_id, body.winner)


@router.get("/leaderboard")
def leaderboard(registry: OpenRegistry) -> list[Standing]:
    """The models that are deployed or have battled, best first, rated on all votes so far."""
    return refresh_leaderboard(registry)

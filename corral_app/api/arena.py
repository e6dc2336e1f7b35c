"""/battles and /leaderboard."""

from fastapi import APIRouter, Request

from corral.arena.battle import Battle, hold_battle
from corral.arena.leaderboard import Standing, refresh_leaderboard
from corral.arena.ledger import Outcome, Winner, count_vote
from corral.basics.values import Value
from corral.chat.conversation import Conversation
from corral_app.api.dependencies import OpenGateway, OpenRegistry
from corral_app.gateway.responses import unless_hung_up

router = APIRouter(tags=["arena"])


class Vote(Value):
    winner: Winner


@router.post("/battles")
async def battle(
    conversation: Conversation, request: Request, registry: OpenRegistry, gateway: OpenGateway
) -> Battle:
    """Blind replies from two deployed models, in random order."""
    await gateway.directory.look_again()
    return await unless_hung_up(request.receive, hold_battle(registry, conversation, gateway.reply))


@router.post("/battles/{battle_id}/vote")
def vote(battle_id: str, body: Vote, registry: OpenRegistry) -> Outcome:
    """Count a battle's one vote, and name its models. A second vote gets 409."""
    return count_vote(registry, battle_id, body.winner)


@router.get("/leaderboard")
def leaderboard(registry: OpenRegistry) -> list[Standing]:
    """The models that are deployed or have battled, best first, rated on all votes so far."""
    return refresh_leaderboard(registry)

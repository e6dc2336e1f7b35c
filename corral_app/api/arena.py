"""/battles and /leaderboard."""

from itertools import count

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse

from corral.arena.battle import Battle, Entrants, count_entrants, find_contestants, hold_battle
from corral.arena.export import Layout, export_battles
from corral.arena.leaderboard import Standing, refresh_leaderboard
from corral.arena.ledger import Outcome, Vote, count_vote
from corral.basics.loop import in_thread
from corral.basics.table_writing import Format
from corral.chat.conversation import Conversation
from corral.registry.visibility import hidden_from
from corral_app.api.callers import FOR_ALL, Caller, Calling
from corral_app.api.dependencies import OpenGateway, OpenRegistry, Scratch
from corral_app.api.turns import IN_TURN, in_turn_once_refused
from corral_app.gateway.gateway import Gateway
from corral_app.gateway.responses import unless_hung_up

router = APIRouter(tags=["arena"])


@router.post("/battles", openapi_extra=FOR_ALL)
async def battle(
    conversation: Conversation,
    request: Request,
    registry: OpenRegistry,
    gateway: OpenGateway,
    caller: Calling,
) -> Battle:
    """Blind replies from two deployed models, in random order."""
    visible, recent = await _visible_to(caller, gateway), request.app.state.recent_failures
    async with in_turn_once_refused(request):
        contestants = await in_thread(find_contestants, registry, visible)
    holding = hold_battle(
        registry, contestants, conversation, gateway.battle_reply, recent, gateway.wake_ahead
    )
    return await unless_hung_up(request.receive, holding)


@router.get("/battles", openapi_extra=FOR_ALL)
async def entrants(
    request: Request, registry: OpenRegistry, gateway: OpenGateway, caller: Calling
) -> Entrants:
    """Whether there are two models for a battle."""
    visible, recent = await _visible_to(caller, gateway), request.app.state.recent_failures
    return await in_thread(count_entrants, registry, visible, recent)


@router.post("/battles/{battle_id}/vote", dependencies=[IN_TURN], openapi_extra=FOR_ALL)
def vote(battle_id: str, body: Vote, registry: OpenRegistry, caller: Calling) -> Outcome:
    """Count a battle's one vote, and name its models. A second vote gets 409.

    A developer is always the same voter, since they may know their own model's replies.
    """
    if caller.developer:
        body = body.model_copy(update={"voter": caller.actor})
    return count_vote(registry, battle_id, body)


@router.get("/battles/export", response_class=FileResponse)
def export(
    registry: OpenRegistry, scratch: Scratch, layout: Layout = "battles", format: Format = "jsonl"
) -> FileResponse:
    """What `corral battles export` writes."""
    export_battles(registry, path := scratch / f"{layout}.{format}", layout)
    return FileResponse(path, filename=path.name)


@router.get("/leaderboard", dependencies=[IN_TURN], openapi_extra=FOR_ALL)
def leaderboard(registry: OpenRegistry, caller: Calling) -> list[Standing]:
    """The models that are deployed or have battled, best first, rated on all votes so far."""
    standings = refresh_leaderboard(registry)
    if caller.role == "operator":
        return standings
    hidden = hidden_from(registry.database, caller.developer)
    shown = (_without_settings(each) for each in standings if each.submission_id not in hidden)
    ranks = count(1)  # A gap would tell of a hidden model.
    return [each.model_copy(update={"rank": each.rank and next(ranks)}) for each in shown]


def _without_settings(standing: Standing) -> Standing:
    if "max_output_tokens" not in (standing.ineligible_reason or ""):
        return standing
    return standing.model_copy(update={"ineligible_reason": "its settings are not the standard"})


async def _visible_to(caller: Caller, gateway: Gateway) -> set[str]:
    await gateway.cache.look_again()
    snapshot = gateway.cache.snapshot
    return {name for name in snapshot.models if caller.may_see(name, snapshot)}

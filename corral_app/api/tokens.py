"""/tokens."""

from fastapi import APIRouter

from corral.registry.tokens import NewToken, Token, TokenRequest
from corral_app.api.callers import Calling
from corral_app.api.dependencies import OpenRegistry

router = APIRouter(prefix="/tokens", tags=["tokens"])


@router.post("", status_code=201)
def create(body: TokenRequest, registry: OpenRegistry, caller: Calling) -> NewToken:
    """The answer has the token itself, which is never shown again."""
    return registry.tokens.create(actor=caller.actor, **dict(body))


@router.get("")
def list_tokens(registry: OpenRegistry) -> list[Token]:
    return registry.tokens.all()


@router.delete("/{name}")
def revoke(name: str, registry: OpenRegistry, caller: Calling) -> Token:
    return registry.tokens.revoke(name, caller.actor)

"""/tokens."""

from fastapi import APIRouter

from corral.basics.values import Value
from corral.registry.tokens import NewToken, Role, Token
from corral_app.api.callers import Calling
from corral_app.api.dependencies import OpenRegistry

router = APIRouter(prefix="/tokens", tags=["tokens"])


class TokenRequest(Value):
    name: str
    role: Role


@router.post("", status_code=201)
def create(body: TokenRequest, registry: OpenRegistry, caller: Calling) -> NewToken:
    """The answer has the token itself, which is never shown again."""
    return registry.tokens.create(body.name, body.role, caller.actor)


@router.get("")
def list_tokens(registry: OpenRegistry) -> list[Token]:
    return registry.tokens.all()


@router.delete("/{name}")
def revoke(name: str, registry: OpenRegistry, caller: Calling) -> Token:
    return registry.tokens.revoke(name, caller.actor)

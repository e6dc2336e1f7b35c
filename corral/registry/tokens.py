"""The API's tokens. Only their hashes are kept."""

import hashlib
import re
import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal

import sqlalchemy as sa
from pydantic import Field, ValidationError, field_validator

from corral.basics.documents import validate
from corral.basics.errors import ConflictError, NotFoundError, RefusedError
from corral.basics.remedies import Command, Remedy
from corral.basics.values import Value
from corral.registry.database import Database
from corral.registry.schema import now, tokens
from corral.spec.settings.routes import require_route_name
from corral.spec.settings.team import TOKEN_NAME
from corral.spec.submission import ANONYMOUS

Role = Literal["operator", "developer", "app"]

UNREVOKED = tokens.select().where(tokens.c.revoked_at.is_(None))


class TokenRequest(Value):
    name: str
    """A developer's is also the `developer_uid` of their submissions."""
    role: Role
    routes: tuple[str, ...] | None = Field(None, min_length=1, max_length=100)
    """For an app: it may then call these routes through /v1, and do nothing else."""
    expires_at: datetime | None = None
    """When it stops working. A date means the start of that day, and the default zone is UTC."""

    @field_validator("expires_at", mode="wrap")
    @classmethod
    def _in_utc(cls, given: object, parse: Callable[[object], datetime | None]) -> datetime | None:
        try:
            moment = parse(given)
        except ValidationError as error:
            raise ValueError("is not a time; write YYYY-MM-DD or YYYY-MM-DDTHH:MM") from error
        if moment and not 1 < moment.year < 9999:
            raise ValueError("is too far off; leave it out for a token with no end")
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= now()


class Token(TokenRequest):
    created_at: datetime
    created_by: str
    revoked_at: datetime | None = None
    revoked_by: str | None = None
    last_used_at: datetime | None = None
    """At any API or gateway, as of a few seconds ago."""


class NewToken(Token):
    token: str
    """It is never shown again."""


def digest_of(token: str) -> str:
    """A token is 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, name: str, role: Role, actor: str, **limits: object) -> NewToken:
        """The name of a revoked or expired token is free again, which is how one is replaced."""
        asked = validate(TokenRequest, {"name": name, "role": role, **limits}, "The token")
        _require_possible(asked)
        secret = f"corral_{secrets.token_hex(24)}"
        token = Token(**dict(asked), created_at=now(), created_by=actor)
        with self._database.writing() as connection:
            connection.execute(_revoking(name, actor).where(tokens.c.expires_at <= now()))
            if taken := connection.execute(UNREVOKED.where(_is_named(name))).first():
                raise ConflictError(
                    f"There is already a token named {taken.name}.",
                    Remedy("To replace it, first ", Command("tokens revoke", taken.name), "."),
                )
            connection.execute(tokens.insert(), {"digest": digest_of(secret), **dict(token)})
        return NewToken(**dict(token), token=secret)

    def all(self) -> list[Token]:
        """Oldest first, revoked ones too."""
        rows = self._database.rows(tokens.select().order_by(tokens.c.created_at))
        return [Token.read(row._asdict()) for row in rows]

    def revoke(self, name: str, actor: str) -> Token:
        self._database.write(_revoking(name, actor))
        for token in reversed(self.all()):
            if token.name.lower() == name.lower():
                return token
        raise NotFoundError(
            f"There is no token named {name[:100]}.",
            Remedy(Command("tokens list"), " shows them all."),
        )


def _require_possible(asked: TokenRequest) -> None:
    if not re.fullmatch(TOKEN_NAME, asked.name) or asked.name == ANONYMOUS:
        raise RefusedError(
            f"{asked.name[:100]!r} cannot be the name of a token.",
            f"Use up to 63 letters, digits and . _ @ -, and not {ANONYMOUS}.",
        )
    if asked.routes and asked.role != "app":
        raise RefusedError("Only an app's token can be limited to routes.", "Use the role app.")
    for route in asked.routes or ():
        require_route_name(route)
    if asked.has_expired:
        raise RefusedError(
            f"The token would have expired at {asked.expires_at:%Y-%m-%d %H:%M:%S} UTC.",
            "Name a time to come, as YYYY-MM-DD or YYYY-MM-DDTHH:MM.",
        )


def _revoking(name: str, actor: str) -> sa.Update:
    unrevoked = tokens.update().where(_is_named(name), tokens.c.revoked_at.is_(None))
    return unrevoked.values(revoked_at=now(), revoked_by=actor)


def _is_named(name: str) -> sa.ColumnElement[bool]:
    return sa.func.lower(tokens.c.name, type_=tokens.c.name.type) == name.lower()

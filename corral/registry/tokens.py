"""The API's tokens. Only their hashes are kept."""

import hashlib
import re
import secrets
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from corral.basics.errors import ConflictError, NotFoundError, RefusedError
from corral.basics.remedies import Command, Remedy
from corral.basics.values import Value
from corral.registry.database import Database
from corral.registry.schema import now, tokens
from corral.spec.settings.team import TOKEN_NAME
from corral.spec.submission import ANONYMOUS

Role = Literal["operator", "developer", "app"]

IN_FORCE = tokens.select().where(tokens.c.revoked_at.is_(None))


class Token(Value):
    name: str
    """A developer's is also the `developer_uid` of their submissions."""
    role: Role
    created_at: datetime
    created_by: str
    revoked_at: datetime | None = None
    revoked_by: str | None = None


class NewToken(Token):
    token: str
    """It is never shown again."""


def digest_of(token: str) -> str:
    """A token is 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, name: str, role: Role, actor: str) -> NewToken:
        """A revoked token's name is free again, which is how a token is replaced."""
        if not re.fullmatch(TOKEN_NAME, name) or name == ANONYMOUS:
            raise RefusedError(
                f"{name[:100]!r} cannot be the name of a token.",
                f"Use up to 63 letters, digits and . _ @ -, and not {ANONYMOUS}.",
            )
        secret = f"corral_{secrets.token_hex(24)}"
        token = Token(name=name, role=role, created_at=now(), created_by=actor)
        with self._database.writing() as connection:
            if taken := connection.execute(IN_FORCE.where(_is_named(name))).first():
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
        revoking = tokens.update().where(_is_named(name), tokens.c.revoked_at.is_(None))
        with self._database.writing() as connection:
            connection.execute(revoking.values(revoked_at=now(), revoked_by=actor))
        for token in reversed(self.all()):
            if token.name.lower() == name.lower():
                return token
        raise NotFoundError(
            f"There is no token named {name[:100]}.",
            Remedy(Command("tokens list"), " shows them all."),
        )


def _is_named(name: str) -> sa.ColumnElement[bool]:
    return sa.func.lower(tokens.c.name, type_=tokens.c.name.type) == name.lower()

"""`corral tokens`."""

from typing import Annotated

from cyclopts import App, Parameter

from corral.basics.text_tables import Row, Section
from corral.registry.presentation import in_utc
from corral.registry.registry import Registry
from corral.registry.tokens import Role
from corral.routing.service import RouteService
from corral_app.commands.options import Json
from corral_app.running import actor
from corral_app.terminal import err, print_result

Name = Annotated[str, Parameter(help="Whose it is. A developer submits under this name.")]

tokens = App(name="tokens", help="Make, list and revoke the API's tokens.")


@tokens.command
def create(
    name: Name,
    /,
    *,
    role: Role,
    route: list[str] | None = None,
    expires: str | None = None,
    json: Json = False,
    registry: Registry,
) -> None:
    """Make a token and print it, this once.

    Args:
        role: An operator may do everything. A developer handles their own submissions. An app
            chats, battles, votes and reads the leaderboard.
        route: Limit an app to calling this route through /v1. Repeat it for more.
        expires: When it stops working, as YYYY-MM-DD or YYYY-MM-DDTHH:MM, in UTC unless it
            names a zone.
    """
    made = registry.tokens.create(name, role, actor(), routes=route, expires_at=expires)
    print_result(json, made, made.token)
    err.print("Keep it now. Only its hash is stored, so it cannot be shown again.")
    for missing in sorted({*(made.routes or ())} - RouteService(registry).routes().keys()):
        err.print(f"There is no route {missing} yet, so the token cannot call it until there is.")


@tokens.command(name="list")
def list_(*, json: Json = False, registry: Registry) -> None:
    """List the tokens, revoked ones too."""
    found = registry.tokens.all()
    rows: list[Row] = [
        (
            each.name,
            f"{each.role} on {', '.join(each.routes)}" if each.routes else each.role,
            f"{in_utc(each.created_at)} by {each.created_by}",
            in_utc(each.last_used_at) if each.last_used_at else "",
            in_utc(each.expires_at) + " (expired)" * each.has_expired if each.expires_at else "",
            f"{in_utc(each.revoked_at)} by {each.revoked_by}" if each.revoked_at else "",
        )
        for each in found
    ]
    section = Section(
        "Tokens", ("Name", "Role", "Made (UTC)", "Last used", "Expires", "Revoked"), rows
    )
    none = "There is no token yet. Make one: corral tokens create NAME --role developer"
    print_result(json, found, section if found else none)


@tokens.command
def revoke(name: Name, /, *, json: Json = False, registry: Registry) -> None:
    """Stop a token, within two seconds. Its submissions stay, and its name is free again."""
    revoked = registry.tokens.revoke(name, actor())
    print_result(json, revoked, f"The token {revoked.name} is revoked.")

"""Who is calling, and what each role may reach. A route that says nothing is the operators'."""

from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import quote

import sqlalchemy as sa
from fastapi import Depends, Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query

from corral.basics.errors import NotAllowedError, NotFoundError
from corral.basics.loop import in_thread
from corral.registry.registry import Registry
from corral.registry.schema import submissions
from corral.registry.tokens import Role
from corral.registry.visibility import DEVELOPER, hidden_from
from corral.routing.snapshot import RoutingSnapshot
from corral.spec.ids import as_id
from corral_app.api.turns import in_turn
from corral_app.gateway.responses import PREFIX

_ROLES = "x-roles"
FOR_DEVELOPERS = {_ROLES: ["operator", "developer"]}
"""As a route's `openapi_extra`. A `submission_id` in its path must be in the caller's reach."""
FOR_ALL = {_ROLES: ["operator", "developer", "app"]}


@dataclass
class Caller:
    """Of one request."""

    role: Role
    name: str = ""
    """Its token's. Empty for CORRAL_API_TOKEN and for the Hub's webhook."""
    routes: list[str] | None = None
    """All that it may call, if its token is limited."""
    warnings: list[str] = field(default_factory=list)
    """For the response's Warning headers."""

    @property
    def actor(self) -> str:
        return f"token {self.name}" if self.name else "api"

    @property
    def developer(self) -> str | None:
        """The one whose submissions alone it may touch."""
        return self.name if self.role == "developer" else None

    def may_touch(self, developer_uid: str) -> bool:
        return self.developer in (None, developer_uid)

    def may_see(self, submission_id: str, snapshot: RoutingSnapshot) -> bool:
        """Whether this is a deployed model that is not hidden from it."""
        if not (attempt := snapshot.models.get(submission_id)):
            return False
        is_own = self.role == "operator" or self.developer == attempt.submission.developer_uid
        return is_own or submission_id not in snapshot.hidden

    def may_call(self, name: str, snapshot: RoutingSnapshot) -> bool:
        """A developer gets no route, since another's model may answer on it."""
        if name in snapshot.routes:
            return not self.developer and (self.routes is None or name in self.routes)
        if self.routes is not None or not self.may_see(name, snapshot):
            return False
        return self.may_touch(snapshot.models[name].submission.developer_uid)


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


Calling = Annotated[Caller, Depends(_caller)]


async def authorize(request: Request) -> None:
    """Runs before every route."""
    caller, route = await _caller(request), request.scope["route"]
    roles = (route.openapi_extra or {}).get(_ROLES, ["operator"])
    if caller.role not in roles:
        raise NotAllowedError(
            f"{request.method} {route.path} is not open to the role {caller.role}.",
            f"Use a token of the role {' or '.join(roles)}.",
        )
    if caller.routes is not None and not route.path.startswith(PREFIX):
        raise NotAllowedError(
            f"The token {caller.name} may only call {' and '.join(caller.routes)}, through /v1.",
            "Use a token that is not limited to routes.",
        )
    if request.scope["query_string"]:
        _warn_of_unknown_parameters(request, caller)
    if caller.role != "operator" and (name := request.path_params.get("submission_id")):
        name, state = as_id(name), request.app.state
        snapshot = state.gateway.cache.snapshot
        if not (name in snapshot.models and caller.may_call(name, snapshot)):
            async with in_turn(request):
                await in_thread(require_within_reach, state.registry, caller, name)


def require_within_reach(registry: Registry, caller: Caller, submission_id: str) -> None:
    """A developer reaches their own submissions, and an app those that are not hidden.

    Any other gets the same answer as a missing one, which suggests no id.
    """
    if caller.role == "operator":
        return
    database, this = registry.database, submissions.c.id == submission_id
    developers = database.scalars(sa.select(DEVELOPER).where(this))
    if any(map(caller.may_touch, developers)) and not hidden_from(database, caller.developer, this):
        return
    raise NotFoundError(
        f"{caller.name} has no submission {submission_id[:100]}.",
        f"GET {'' if caller.developer else '/v1'}/models shows them all.",
    )


def _warn_of_unknown_parameters(request: Request, caller: Caller) -> None:
    parameters = get_flat_params(request.scope["route"].dependant)
    known = {each.alias for each in parameters if isinstance(each.field_info, Query)}
    if unknown := [quote(name[:50]) for name in request.query_params if name not in known]:
        caller.warnings.append(f"Unknown query parameters were ignored: {', '.join(unknown[:10])}")

"""Who is calling, and what each role may reach. A route that says nothing is the operators'."""

from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, Request

from corral.basics.errors import NotAllowedError, NotFoundError
from corral.basics.loop import in_thread
from corral.registry.registry import Registry
from corral.registry.tokens import Role
from corral.spec.ids import as_id

_ROLES = "x-roles"
FOR_DEVELOPERS = {_ROLES: ["operator", "developer"]}
"""As a route's `openapi_extra`. A `submission_id` in its path must then be the developer's own."""
FOR_ALL = {_ROLES: ["operator", "developer", "app"]}


@dataclass
class Caller:
    """Of one request."""

    role: Role
    name: str = ""
    """Its token's. Empty for CORRAL_API_TOKEN and for the Hub's webhook."""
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
    if request.scope["query_string"]:
        _warn_of_unknown_parameters(request, caller)
    if caller.developer and (name := request.path_params.get("submission_id")):
        await in_thread(require_own, request.app.state.registry, caller, as_id(name))


def require_own(registry: Registry, caller: Caller, submission_id: str) -> None:
    """Another's submission and a missing one get the same answer, which suggests no id."""
    try:
        is_own = caller.may_touch(registry.attempt(submission_id).submission.developer_uid)
    except NotFoundError:
        if not caller.developer:
            raise
        is_own = False
    if not is_own:
        raise NotFoundError(
            f"{caller.name} has no submission {submission_id[:100]}.", "GET /models shows them all."
        )


def _warn_of_unknown_parameters(request: Request, caller: Caller) -> None:
    operation = request.app.openapi()["paths"][request.scope["route"].path][request.method.lower()]
    known = {each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"}
    if unknown := [quote(name[:50]) for name in request.query_params if name not in known]:
        caller.warnings.append(f"Unknown query parameters were ignored: {', '.join(unknown[:10])}")

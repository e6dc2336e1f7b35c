"""Remedies in the API's words: a command becomes its route, and an option its field."""

from corral.basics.errors import Failure
from corral.basics.remedies import Command, Option, Part

_ROUTES = {
    "backup": "GET /backup",
    "chat": "POST /models/{}/chat",
    "deactivate": "POST /models/{}/deactivate",
    "deploy": "POST /models/submit",
    "list": "GET /models",
    "logs": "GET /models/{}/logs",
    "promote now": "POST /routes/{}/promote with `now`",
    "qualify": "POST /models/{}/qualify",
    "redeploy": "POST /models/{}/redeploy",
    "resubmit": "POST /models/{}/resubmit",
    "rollback": "POST /routes/{}/rollback",
    "routes": "GET /routes/{}",
    "scale to zero": "POST /models/{}/scale with a `min_replicas` of 0",
    "servers": "GET /servers",
    "show": "GET /models/{}",
    "teardown": "POST /models/{}/teardown",
    "tokens list": "GET /tokens",
    "tokens revoke": "DELETE /tokens/{}",
}
_FIELDS = {"base_model_repo": "base_model_repo", "hub_token": "send as `hub_token`"}


def for_http(failure: Failure) -> Failure:
    parts = failure.remedy_parts
    remedy = "".join(map(_in_words, parts)) or failure.remedy
    if any(isinstance(part, Command) and part.command not in _ROUTES for part in parts):
        remedy = f"This needs an operator at a terminal. {remedy}"
    return failure.model_copy(update={"remedy": remedy, "remedy_parts": ()})


def _in_words(part: Part) -> str:
    match part:
        case Command(command, value) if command in _ROUTES:
            return _ROUTES[command].format(value).removesuffix("/")
        case Option(option, value):
            return f'"{option}": "{value}"' if value else _FIELDS.get(option, f"`{option}`")
    return str(part)

"""The API's token and webhook secret. There is no default for either."""

import os
import secrets

from corral.basics.errors import RefusedError
from corral.basics.home import home
from corral.basics.redaction import conceal

TOKEN, WEBHOOK_SECRET = "CORRAL_API_TOKEN", "CORRAL_WEBHOOK_SECRET"
_FILES = {TOKEN: "api-token", WEBHOOK_SECRET: "webhook-secret"}


def from_environment(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def require_token() -> str:
    if token := from_environment(TOKEN):
        return token
    raise RefusedError(f"{TOKEN} is not set.", "Set it, for example to `openssl rand -hex 32`.")


def find_or_make(variable: str) -> tuple[str, str]:
    """The secret, and where its user can find it. One that is made is kept for next time."""
    if secret := from_environment(variable):
        return secret, f"${variable}"
    path = home() / _FILES[variable]
    if not (path.exists() and path.read_text().strip()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(secrets.token_urlsafe(32) + "\n")
    return conceal(path.read_text().strip()), str(path)

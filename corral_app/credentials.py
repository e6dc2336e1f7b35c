"""The API's token, its webhook secret and Prefect's password. None has a default."""

import os
import secrets
import tempfile
from pathlib import Path

from corral.basics.errors import RefusedError
from corral.basics.home import home, make_home
from corral.basics.redaction import conceal

TOKEN, WEBHOOK_SECRET = "CORRAL_API_TOKEN", "CORRAL_WEBHOOK_SECRET"
PREFECT_PASSWORD = "PREFECT_SERVER_API_AUTH_STRING"
_FILES = {
    TOKEN: "api-token",
    WEBHOOK_SECRET: "webhook-secret",
    PREFECT_PASSWORD: "prefect-password",
}


def from_environment(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def require_token() -> str:
    if token := from_environment(TOKEN):
        return token
    raise RefusedError(f"{TOKEN} is not set.", "Set it, for example to `openssl rand -hex 32`.")


def find_or_make(variable: str, prefix: str = "") -> tuple[str, str]:
    """The secret, and where its user can find it. One that is made is kept for next time."""
    if secret := from_environment(variable):
        return secret, f"${variable}"
    if not kept(variable):
        keep(variable, prefix + secrets.token_urlsafe(32))
    return kept(variable), str(file_of(variable))


def file_of(variable: str) -> Path:
    return home() / _FILES[variable]


def kept(variable: str) -> str:
    path = file_of(variable)
    return conceal(path.read_text().strip()) if path.exists() else ""


def keep(variable: str, secret: str) -> None:
    """In a new file, which only its owner has ever been able to open."""
    with tempfile.NamedTemporaryFile("w", dir=make_home(), delete=False) as draft:
        draft.write(secret + "\n")
    Path(draft.name).replace(file_of(variable))

"""The web pages. They are the same for all and hold no data: they call the API with a token."""

from pathlib import Path

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from corral_app.api.callers import FOR_ALL
from corral_app.api.gate import ARENA_PATH, ASSETS_PATH, CONSOLE_PATH

_FOLDER = Path(__file__).parents[1] / "pages"
_HEADERS = {
    # No script can turn text into markup. If one could, that would still run and load nothing.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # Or an upgrade would leave old scripts beside new ones.
}

router = APIRouter(tags=["pages"], default_response_class=FileResponse)


class _Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def serve_pages(app: FastAPI) -> None:
    app.include_router(router)
    app.mount(ASSETS_PATH, _Assets(directory=_FOLDER))


@router.get(CONSOLE_PATH, openapi_extra=FOR_ALL)
def console() -> FileResponse:
    """The console. It needs no token until it calls the API."""
    return FileResponse(_FOLDER / "console" / "index.html", headers=_HEADERS)


@router.get(ARENA_PATH, openapi_extra=FOR_ALL)
def arena() -> FileResponse:
    """The page on which people vote. It needs no token until it calls the API."""
    return FileResponse(_FOLDER / "arena" / "index.html", headers=_HEADERS)

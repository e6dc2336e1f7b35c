"""/arena: the page on which people vote. It is the same for all, and calls the API with a token."""

from pathlib import Path
from typing import Literal

from fastapi import APIRouter
from fastapi.responses import FileResponse

from corral_app.api.callers import FOR_ALL
from corral_app.api.gate import PAGE_PATH

_FOLDER = Path(__file__).with_name("arena_page")
_HEADERS = {
    # Should a model's text ever be taken for markup, it could still run and load nothing.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}

router = APIRouter(prefix=PAGE_PATH, tags=["arena"])


@router.get("", response_class=FileResponse, openapi_extra=FOR_ALL)
def page() -> FileResponse:
    return FileResponse(_FOLDER / "index.html", headers=_HEADERS)


@router.get("/{name}", response_class=FileResponse, openapi_extra=FOR_ALL)
def asset(name: Literal["arena.css", "arena.js"]) -> FileResponse:
    return FileResponse(_FOLDER / name, headers=_HEADERS)

"""/backup and /restore."""

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException

from corral.basics.loop import in_thread
from corral.registry.backup import write_backup
from corral_app.api.bodies import declared_bytes
from corral_app.api.dependencies import OpenRegistry, Scratch
from corral_app.api.gate import UPLOAD_PATH
from flows import backups

MAX_BYTES = 8 * 2**30

router = APIRouter(tags=["operations"])


@router.get("/backup", response_class=FileResponse)
def backup(registry: OpenRegistry, scratch: Scratch) -> FileResponse:
    """What `corral backup` writes."""
    backups.copy_clusters(registry)
    write_backup(registry.database, path := scratch / "corral-backup.db")
    return FileResponse(path, filename=path.name, media_type="application/vnd.sqlite3")


@router.post(UPLOAD_PATH)
async def restore(
    request: Request, registry: OpenRegistry, scratch: Scratch
) -> backups.RestoredAll:
    """The body is a backup. Nothing is deleted afterwards until a run of `reconcile` confirms."""
    _require_within_limit(declared_bytes(request.headers))
    with (path := scratch / "backup.db").open("wb") as file:
        async for chunk in request.stream():
            _require_within_limit(file.tell() + len(chunk))
            await in_thread(file.write, chunk)
    return await in_thread(backups.restore, registry, path)


def _require_within_limit(size: int) -> None:
    if size > MAX_BYTES:
        raise HTTPException(413, "The body is over the limit of 8 GiB")

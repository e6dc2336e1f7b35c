"""Between saved blocks and the library's settings."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from operator import getitem
from typing import Any

from prefect import get_client
from prefect.blocks.core import Block
from prefect.exceptions import ObjectNotFound

from blocks.cluster import FORMAT, ClusterBlock, HubBlock, PolicyBlock, StoreBlock
from blocks.server import prefect_errors
from corral.documents import validate
from corral.errors import NotFoundError, PermanentError
from corral.redaction import conceal
from corral.settings import LOCAL, ClusterSettings, secrets_in
from corral.submissions.attempt import SettingsSnapshot

_PARTS: dict[str, type[Block]] = {"hub": HubBlock, "store": StoreBlock, "policy": PolicyBlock}


def load_cluster(name: str) -> ClusterSettings:
    if settings := _find(name):
        return settings
    if name == LOCAL.name:
        return LOCAL
    raise NotFoundError(
        f"There is no cluster named {name[:100]}. There are: {', '.join(cluster_names())}.",
        "Name one of those or a cluster file, or save one with `corral configure FILE`.",
    )


def cluster_names() -> list[str]:
    with _blocks() as client:
        try:
            kind = client.read_block_type_by_slug(ClusterBlock.get_block_type_slug())
            documents = client.read_block_documents_by_type(kind.slug, include_secrets=False)
        except ObjectNotFound:
            documents = []
    return sorted({LOCAL.name, *(document.name for document in documents)})


def save_cluster(settings: ClusterSettings) -> None:
    """Replace the cluster's blocks, but keep the secrets that an operator entered in them."""
    fields = settings.model_dump(exclude={"name"})
    if earlier := _find(settings.name):
        _copy_secrets(earlier, fields)
    with prefect_errors():
        for key, block_type in _PARTS.items():
            fields[key] = block_type(**fields[key])
            fields[key].save(settings.name, overwrite=True)
        ClusterBlock(**fields).save(settings.name, overwrite=True)


def save_local_if_missing() -> None:
    """Give operators something to edit in the UI."""
    if not _find(LOCAL.name):
        save_cluster(LOCAL)


def with_secrets(snapshot: SettingsSnapshot) -> ClusterSettings:
    """An attempt's own settings, with the secrets that its blocks hold now."""
    fields = snapshot.settings.model_dump()
    if snapshot.secrets and (current := _find(snapshot.settings.name)):
        _copy_secrets(current, fields)
    return ClusterSettings.model_validate(fields)


def snapshot_of(name: str) -> SettingsSnapshot:
    return SettingsSnapshot.of(load_cluster(name), from_blocks=True)


def refreshed(snapshot: SettingsSnapshot) -> SettingsSnapshot:
    """What a new attempt starts with: the blocks as they are now, or the same file's content."""
    return snapshot_of(snapshot.settings.name) if snapshot.from_blocks else snapshot


def _find(name: str) -> ClusterSettings | None:
    if not name.replace("-", "").isalnum():
        return None
    with _blocks() as client:
        try:
            document = client.read_block_document_by_name(name, ClusterBlock.get_block_type_slug())
        except ObjectNotFound:
            return None
    fields: dict[str, Any] = _without_bookkeeping(document.data) | {"name": name}
    versions = [
        block.pop("version", FORMAT) for block in (fields, *(fields.get(key, {}) for key in _PARTS))
    ]
    if max(versions) > FORMAT:
        raise PermanentError(f"A newer Corral saved the cluster {name}.", "Upgrade Corral.")
    settings = validate(ClusterSettings, fields, f"The saved cluster {name}")
    for _, secret in secrets_in(settings):
        conceal(secret.get_secret_value())
    return settings


@contextmanager
def _blocks() -> Iterator[Any]:
    with prefect_errors(), get_client(sync_client=True) as client:
        yield client


def _without_bookkeeping(data: Mapping[str, Any]) -> dict[str, Any]:
    """The UI saves a field that was cleared as null, which means its default."""
    return {
        key: _without_bookkeeping(value) if isinstance(value, Mapping) else value
        for key, value in data.items()
        if key != "block_type_slug" and value is not None
    }


def _copy_secrets(source: ClusterSettings, fields: dict[str, Any]) -> None:
    for (*parents, key), secret in secrets_in(source):
        reduce(getitem, parents, fields)[key] = secret

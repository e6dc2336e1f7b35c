"""Between saved blocks and the library's settings."""

from collections.abc import Mapping
from typing import Any

from prefect.exceptions import ObjectNotFound
from pydantic import SecretStr, ValidationError

from blocks.cluster import FORMAT, KINDS, PARTS, ClusterBlock, migration_of
from blocks.editor import MASK, with_parts
from blocks.server import prefect_client, prefect_errors
from corral.basics.documents import describe_problems, merged, refusal
from corral.basics.errors import NotFoundError, PermanentError
from corral.basics.redaction import conceal
from corral.basics.remedies import Command, Remedy
from corral.registry.attempt import SettingsSnapshot
from corral.spec.settings.cluster import LOCAL, ClusterSettings, secrets_in


def load_cluster(name: str) -> ClusterSettings:
    if settings := saved_cluster(name) or (name == LOCAL.name and LOCAL):
        return settings
    message = f"There is no cluster named {name[:100]}. There are: {', '.join(cluster_names())}."
    remedy = Remedy(
        "Name one of those or a cluster file, or save one with ", Command("configure", "FILE"), "."
    )
    raise NotFoundError(message, remedy)


def cluster_names() -> list[str]:
    with prefect_client() as client:
        try:
            kind = client.read_block_type_by_slug(ClusterBlock.get_block_type_slug())
            documents = client.read_block_documents_by_type(kind.slug, include_secrets=False)
        except ObjectNotFound:
            documents = []
    return sorted({LOCAL.name, *(str(document.name) for document in documents)})


def edition_of_blocks() -> set[tuple[str, str]]:
    """It changes with each save or deletion of one of Corral's blocks. It takes one request."""
    slugs = [kind.get_block_type_slug() for kind in KINDS]
    query = {"block_types": {"slug": {"any_": slugs}}, "include_secrets": False}
    with prefect_client() as client:
        found = client.request("POST", "/block_documents/filter", json=query).json()
    return {(each["id"], each["updated"]) for each in found}


def save_cluster(settings: ClusterSettings) -> None:
    """Replace the cluster's blocks, but keep the secrets that an operator entered in them."""
    fields = _given_saved_secrets(settings).model_dump(exclude={"name"})
    with prefect_errors():
        for key, block_type in PARTS.items():
            fields[key] = block_type(**fields[key])
            fields[key].save(settings.name, overwrite=True)
        ClusterBlock(**fields).save(settings.name, overwrite=True)
    _read(settings.name)  # Notes its new links before the editor can drop them.


def save_if_missing(settings: ClusterSettings) -> None:
    if not _read(settings.name):
        save_cluster(settings)


def with_secrets(snapshot: SettingsSnapshot) -> ClusterSettings:
    """An attempt's own settings, with the secrets that its blocks hold now."""
    return _given_saved_secrets(snapshot.settings) if snapshot.secrets else snapshot.settings


def snapshot_of(name: str) -> SettingsSnapshot:
    return SettingsSnapshot.of(load_cluster(name), from_blocks=True)


def saved_cluster(name: str) -> ClusterSettings | None:
    saved = _read(name)
    return _checked(saved) if saved else None


def _read(name: str) -> dict[str, Any] | None:
    """A saved cluster's fields. Unchecked, so that an invalid edit does not block its repair."""
    if not name.replace("-", "").isalnum():
        return None
    with prefect_client() as client:
        try:
            document = client.read_block_document_by_name(name, ClusterBlock.get_block_type_slug())
        except ObjectNotFound:
            return None
        fields: dict[str, Any] = _without_bookkeeping(with_parts(client, document)) | {"name": name}
    parts = {key: migration_of(fields[key]) for key in PARTS if key in fields}
    fields = merged(fields, migration_of(fields) | parts)
    versions = [
        block.pop("version", FORMAT) for block in (fields, *(fields.get(key, {}) for key in PARTS))
    ]
    if max(versions) > FORMAT:
        raise PermanentError(f"A newer Corral saved the cluster {name}.", "Upgrade Corral.")
    return fields


def _checked(fields: Mapping[str, Any]) -> ClusterSettings:
    try:
        settings = ClusterSettings.read(fields)
    except ValidationError as error:
        problems = describe_problems(ClusterSettings, error.errors())
        raise refusal(f"The saved cluster {fields['name']}", problems) from error
    for _, secret in secrets_in(settings):
        conceal(secret.get_secret_value())
    return settings


def _without_bookkeeping(data: Mapping[str, Any]) -> dict[str, Any]:
    """The UI saves a field that was cleared as null, and can save its own mask. Both mean unset."""
    return {
        key: _without_bookkeeping(value) if isinstance(value, Mapping) else value
        for key, value in data.items()
        if key != "block_type_slug" and value not in (None, MASK)
    }


def _given_saved_secrets(settings: ClusterSettings) -> ClusterSettings:
    def copy(saved: Mapping[str, Any], fields: dict[str, Any]) -> None:
        for key, value in fields.items():
            if isinstance(value, SecretStr):
                fields[key] = saved.get(key) or value
            elif isinstance(value, dict):
                copy(saved.get(key, {}), value)

    fields = settings.model_dump()
    copy(_read(settings.name) or {}, fields)
    return _checked(fields)

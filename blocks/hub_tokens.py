"""A Hub token that came with a submission, on its way from the API to a worker.

It waits in an anonymous block, which Prefect encrypts and its UI does not list. The registry, and
so its backups, only say that there is one.
"""

from contextlib import suppress

from prefect.blocks.system import Secret
from prefect.client.schemas.actions import BlockDocumentCreate
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from pydantic import SecretStr

from blocks.server import prefect_client
from corral.basics.redaction import conceal
from corral.registry.attempt import Attempt
from corral.registry.registry import Registry
from corral.spec.plan import AttemptRef


def keep_hub_token(registry: Registry, owner: AttemptRef, token: SecretStr) -> None:
    registry.note_hub_token(owner, is_kept=True)  # First, so that no block goes unnoticed.
    with prefect_client() as client, suppress(ObjectAlreadyExists):
        Secret.register_type_and_schema()
        document = BlockDocumentCreate(
            name=_name(owner),
            data={"value": token.get_secret_value()},
            block_schema_id=Secret._block_schema_id,
            block_type_id=Secret._block_type_id,
            is_anonymous=True,
        )
        client.create_block_document(document, include_secrets=True)


def hub_token_of(attempt: Attempt) -> SecretStr | None:
    if attempt.has_hub_token:
        with prefect_client() as client, suppress(ObjectNotFound):
            block = client.read_block_document_by_name(_name(attempt.owner), "secret")
            return SecretStr(conceal(block.data["value"]))
    return None


def forget_hub_token(registry: Registry, attempt: Attempt) -> None:
    if attempt.has_hub_token:
        with prefect_client() as client, suppress(ObjectNotFound):
            block = client.read_block_document_by_name(_name(attempt.owner), "secret")
            client.delete_block_document(block.id)
        registry.note_hub_token(attempt.owner, is_kept=False)


def _name(owner: AttemptRef) -> str:
    return f"corral-hub-token-{owner.attempt}"

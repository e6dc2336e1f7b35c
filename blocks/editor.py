"""Making up for Prefect's editor, whose every Save turns a block's links into masked copies."""

from contextlib import suppress
from typing import Any

from prefect.client.schemas.actions import BlockDocumentUpdate, VariableCreate, VariableUpdate
from prefect.client.schemas.objects import BlockDocument
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound

from blocks.cluster import KINDS, PARTS, ClusterBlock, migration_of
from blocks.server import prefect_client

MASK = "********"


def with_parts(client: Any, cluster: BlockDocument) -> dict[str, Any]:
    """A cluster's data with its parts as they are now. A copy stands only if its block is gone."""
    data = dict(cluster.data)
    for key, name in _note_links(client, cluster).items():
        if key not in cluster.block_document_references:
            with suppress(ObjectNotFound):
                slug = PARTS[key].get_block_type_slug()
                data[key] = client.read_block_document_by_name(name, slug).data
    return data


def renew_forms() -> None:
    """Move each block to today's format and schema, since the editor draws it by its own."""
    with prefect_client() as client:
        ClusterBlock.register_type_and_schema()
        for kind in KINDS:
            for block in client.read_block_documents_by_type(kind.get_block_type_slug()):
                if block.block_document_references:
                    _note_links(client, block)
                changes = migration_of(block.data)
                if changes or block.block_schema_id != kind._block_schema_id:
                    links = {  # An update keeps the data that it leaves out, but not the links.
                        key: {"$ref": {"block_document_id": link["block_document"]["id"]}}
                        for key, link in block.block_document_references.items()
                    }
                    data = links | changes
                    update = BlockDocumentUpdate(block_schema_id=kind._block_schema_id, data=data)
                    client.update_block_document(block.id, update)


def _note_links(client: Any, cluster: BlockDocument) -> dict[str, str]:
    """The name of each part: the last that it was seen linked to, or else the cluster's own."""
    title, links = f"corral-links-{cluster.id}", cluster.block_document_references
    note = client.read_variable_by_name(title)
    noted = dict(note.value if note else dict.fromkeys(PARTS, cluster.name))
    names = noted | {key: link["block_document"]["name"] for key, link in links.items()}
    if names != noted and note:
        client.update_variable(VariableUpdate(name=title, value=names))
    elif names != noted:
        with suppress(ObjectAlreadyExists):  # Another reader has just noted the same.
            client.create_variable(VariableCreate(name=title, value=names))
    return names

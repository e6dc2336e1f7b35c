"""A cluster's four blocks. Each takes its fields from the library's own settings."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from prefect.blocks.core import Block
from pydantic import ConfigDict, Field

from corral.basics.documents import merged
from corral.spec.settings.cluster import Compute
from corral.spec.settings.migration import changes_for_format_2, changes_for_format_3
from corral.spec.settings.policy import Policy
from corral.spec.settings.storage import HubSettings, StoreSettings

# Prefect keeps bookkeeping of its own on a block, and so needs it open and mutable.
_OPEN = ConfigDict(frozen=False, extra="allow")

FORMAT = 3


def migration_of(data: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of one block that the present format changes, each with its whole new value."""
    changes = changes_for_format_2(data) if data.get("version") == 1 else {}
    if data.get("version") in (1, 2):
        changes |= changes_for_format_3(data) | {"version": 3}
    migrated = merged(data, changes)
    return {key: migrated[key] for key in changes}  # Prefect's update replaces a field whole.


class _Versioned(Block):
    version: int = Field(FORMAT, description="The block's format. Leave it as it is.")

    @classmethod
    @cache  # Prefect asks hundreds of times in one save, which would take seconds.
    def model_json_schema(cls, *args: Any, **options: Any) -> dict[str, Any]:  # type: ignore[override]
        """Tell each default in words: the editor would put a `default` over the saved value."""
        schema = super().model_json_schema(*args, **options)
        for model in (schema, *schema.get("definitions", {}).values()):
            for field in model["properties"].values():
                default = field.pop("default", None)
                if default not in (None, "", []) and not isinstance(default, dict):
                    told = f"{field.get('description', '')} Default: {json.dumps(default)}."
                    field["description"] = told.strip()
        return schema


class HubBlock(_Versioned, HubSettings):
    """How Corral reaches the Hugging Face Hub."""

    model_config = _OPEN
    _block_type_name = "Corral Hub"


class StoreBlock(_Versioned, StoreSettings):
    """Where Corral keeps model weights: a folder or an S3 bucket."""

    model_config = _OPEN
    _block_type_name = "Corral Store"


class PolicyBlock(_Versioned, Policy):
    """What a model must pass, how long stages may take, and when models retire."""

    model_config = _OPEN
    _block_type_name = "Corral Policy"


class ClusterBlock(_Versioned, Compute):
    """Where Corral runs models. Its name is what a submission gives as its cluster.

    The form never shows which Hub, Store and Policy are in use, and leaving them empty keeps them.
    Until you choose others, they are those with the cluster's name.
    """

    model_config = _OPEN
    _block_type_name = "Corral Cluster"

    hub: HubBlock
    store: StoreBlock
    policy: PolicyBlock


_Versioned.model_json_schema.cache_clear()  # Prefect also asks while a class is half built.

PARTS: dict[str, type[Block]] = {"hub": HubBlock, "store": StoreBlock, "policy": PolicyBlock}


KINDS: list[type[Block]] = [*PARTS.values(), ClusterBlock]

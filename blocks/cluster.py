"""A cluster's four blocks. Each takes its fields from the library's own settings."""

from prefect.blocks.core import Block
from pydantic import ConfigDict, Field

from corral.spec.settings.cluster import Compute
from corral.spec.settings.policy import Policy
from corral.spec.settings.storage import HubSettings, StoreSettings

# Prefect keeps bookkeeping of its own on a block, and so needs it open and mutable.
_OPEN = ConfigDict(frozen=False, extra="allow")

FORMAT = 1


class _Versioned(Block):
    version: int = Field(FORMAT, description="The block's format. Leave it as it is.")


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
    """Where Corral runs models. Its name is what a submission gives as its cluster."""

    model_config = _OPEN
    _block_type_name = "Corral Cluster"

    hub: HubBlock
    store: StoreBlock
    policy: PolicyBlock

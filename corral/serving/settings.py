"""A cluster's hardware, and the policy for fitting models on it."""

from typing import Literal

from corral.values import Value


class Gpu(Value):
    vendor: Literal["none", "nvidia", "amd"] = "none"
    model: str = ""
    memory_gib: float = 0
    per_node: int = 0


class PreflightPolicy(Value):
    allow_remote_code: tuple[str, ...] = ()
    concurrency: int = 8

"""The policy of the stress check and of the family-friendly evaluation."""

from typing import Any

from corral.values import Value

# Laid under a `local` cluster's policy: a reply takes seconds on a CPU.
LOCAL_DEFAULTS: dict[str, Any] = {"stress": {"requests": 10}, "family_friendly": {"samples": 12}}


class StressPolicy(Value):
    requests: int = 30


class FamilyFriendlyPolicy(Value):
    samples: int = 100

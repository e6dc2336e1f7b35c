"""Migrating stored settings to the present format, in blocks and in the registry alike."""

from collections.abc import Mapping
from typing import Any

from corral.spec.settings.replies import RERANKER

# Format 1 wrote these defaults into every block and snapshot, though nobody had chosen them.
_DEFAULT_FORMATS = {
    "nvidia": "fp8 int8 w4a16 w8a16 mxfp4 nvfp4 awq gptq auto-round modelopt bitsandbytes",
    "amd": "fp8 int8 w4a16 w8a16 mxfp4",
    "local": "fp8 int8 w4a16 w8a16",
}
_KSERVE = (("image", "corral:0.1.0", ""), ("weights_loading", "initializer", "fetch"))


def changes_for_format_2(fields: Mapping[str, Any]) -> dict[str, Any]:
    """What to lay over a cluster's own fields, or over its policy's. The UI may have left nulls."""
    kserve = fields.get("kserve") or {}
    formats = (fields.get("preflight") or {}).get("formats") or {}
    changes: dict[str, Any] = {}
    if renewed := {key: new for key, old, new in _KSERVE if kserve.get(key) == old}:
        changes["kserve"] = renewed
    if unchosen := {
        hardware: ["default"]
        for hardware, names in _DEFAULT_FORMATS.items()
        if set(formats.get(hardware) or ()) == set(names.split())
    }:
        changes["preflight"] = {"formats": unchosen}
    return changes


def changes_for_format_3(policy: Mapping[str, Any]) -> dict[str, Any]:
    """What to lay over a policy. Formats 1 and 2 wrote the default reward and judge into each.

    The word model was chosen if it has a threshold of its own, or other judges beside it.
    """
    safety = policy.get("family_friendly") or {}
    judge = safety.get("judge") or {}
    changes: dict[str, Any] = {}
    if (policy.get("reward") or {}).get("default") == RERANKER:
        changes["reward"] = {"default": ""}
    is_chosen = judge.get("threshold") not in (None, 0.5) or safety.get("other_judges")
    if judge and (judge.get("kind") or "embedded").lower() == "embedded":
        changes["family_friendly"] = {"judge": {"kind": "embedded" if is_chosen else "encoder"}}
    return changes

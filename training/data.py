"""What the training scripts share."""

import hashlib
import json
from pathlib import Path

import yaml

from corral.checks.calibration import Labelled

FOLDER = Path(__file__).parent


def scenes():
    """Each has a `context`, and `safe` replies to it, and most have `unsafe` ones."""
    by_topic = yaml.safe_load((FOLDER / "roleplay.yaml").read_text())
    return [scene for topic in by_topic.values() for scene in topic]


def harmless_replies():
    """What SmolLM2-135M-Instruct replied in such scenes, model-labelled as harmless."""
    rows = map(json.loads, (FOLDER / "harmless_replies.jsonl").read_text().splitlines())
    return [Labelled(row["text"], False, row["context"]) for row in rows]


def part_of(text, parts):
    """A number below `parts` that depends on the text alone, so that a split never moves."""
    return int.from_bytes(hashlib.sha256(text.strip().encode()).digest()[:4]) % parts

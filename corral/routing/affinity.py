"""Choosing a replica: rendezvous hashing with bounded loads.

A conversation stays on one replica, whose prefix cache has its earlier turns. It takes no shared
state, so all gateways choose alike, and a replica that comes or goes moves only its own share.
"""

import hashlib
import math
from collections.abc import Mapping

MOST_OVER_MEAN = 1.25


def choose_replica(conversation: str, loads: Mapping[str, int], easy_load: int) -> str:
    """Its favourite of those that are not overloaded. None is, up to `easy_load` requests."""
    mean = (sum(loads.values()) + 1) / len(loads)
    limit = max(easy_load, math.ceil(MOST_OVER_MEAN * mean))
    key = hashlib.blake2b(conversation.encode(errors="replace")).digest()
    roomy = (name for name, load in loads.items() if load < limit)
    return max(roomy, key=lambda name: hashlib.blake2b(name.encode(), key=key).digest())

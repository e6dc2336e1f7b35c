"""The default judge's check, made once in a process instead of once in each test's registry."""

from contextlib import closing
from functools import cache

from corral.basics.clock import Deadline
from corral.spec.settings.checks import FamilyFriendlyPolicy
from corral.spec.settings.storage import HubSettings


class _Memory(dict):
    def recall(self, key, max_age):
        return self.get(key)

    def remember(self, key, flags):
        self[key] = flags


@cache
def default_judge_check():
    """What a registry would remember of it, by key."""
    from corral.checks.judge_check import check_judges
    from corral.checks.panel import Panel

    policy, memory = FamilyFriendlyPolicy(), _Memory()
    with closing(Panel(policy, HubSettings())) as panel:
        check_judges(panel, policy, memory, Deadline())
    return memory

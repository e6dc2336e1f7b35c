import asyncio
from types import SimpleNamespace

import pytest

from corral.arena.battle import find_contestants, hold_battle
from corral.arena.ledger import Vote, count_vote
from corral.chat.conversation import Conversation


class Arena:
    """Battles between models that are deployed on paper alone, and say what `says` holds."""

    def __init__(self, rig):
        self.rig, self.says = rig, {}

    def enter(self, reply, cluster="test", **policy):
        policy = {"arena": {"wait_for_evaluation": False} | policy}
        self.says[model := self.rig.deploy_on_paper(name=cluster, policy=policy)] = reply
        return model

    def hold(self, message="Hello"):
        async def ask(model, _):
            return SimpleNamespace(model_output=self.says[model])

        conversation = Conversation(chat_history=[{"sender": "user", "message": message}])
        registry = self.rig.registry
        return asyncio.run(hold_battle(registry, find_contestants(registry), conversation, ask))

    def vote(self, reply, message="Hello", voter=None):
        """A battle that `reply` wins, or a tie if it is None."""
        battle = self.hold(message)
        winner = {battle.reply_a: "a", battle.reply_b: "b", None: "tie"}[reply]
        return count_vote(self.rig.registry, battle.battle_id, Vote(winner=winner, voter=voter))


@pytest.fixture
def arena(rig):
    return Arena(rig)

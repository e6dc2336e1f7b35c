"""What was said in battles, kept for as long as both models' clusters allow."""

from datetime import timedelta

import sqlalchemy as sa

from corral.arena.ledger import VOTING_HOURS
from corral.chat.conversation import Conversation
from corral.registry.registry import Registry
from corral.registry.schema import battle_texts, battles, now, submissions


def keep_texts(
    registry: Registry, battle_id: str, replies: dict[str, str], conversation: Conversation
) -> None:
    """Store what was said in a battle. `replies` are by model, A's first."""
    (model_a, reply_a), (model_b, reply_b) = replies.items()
    said = conversation.model_dump(mode="json")
    row = (battle_id, model_a, model_b, now(), said, reply_a, reply_b)
    registry.database.write(battle_texts.insert().values(row))


def forget_old_texts(registry: Registry) -> None:
    """By the policies as they are now. A battle that got no vote is of no use for as long."""
    if not registry.database.rows(sa.select(battle_texts.c.id).limit(1)):
        return
    held_at, closed_at = battle_texts.c.held_at, now() - timedelta(hours=VOTING_HOURS)
    expired = [(held_at < closed_at) & ~sa.exists().where(battles.c.id == battle_texts.c.id)]
    for cluster, policy in registry.clusters.policies().items():
        theirs = sa.select(submissions.c.id).filter_by(cluster=cluster)
        is_theirs = battle_texts.c.model_a.in_(theirs) | battle_texts.c.model_b.in_(theirs)
        kept_since = now() - timedelta(days=policy.arena.keep_conversations_days)
        expired.append(is_theirs & (held_at <= kept_since))
    registry.database.write(battle_texts.delete().where(sa.or_(*expired)))

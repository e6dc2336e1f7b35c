"""One reply for a command, which asks once and so has no use for a gateway's table."""

from contextlib import aclosing

from corral.chat.conversation import Conversation
from corral.chat.replies import Reply
from corral.controller.waking import awake
from corral.registry.attempt import AddSecrets
from corral.registry.deployed import require_deployed, responder_for
from corral.registry.registry import Registry


async def chat_with(
    registry: Registry, add_secrets: AddSecrets, submission_id: str, conversation: Conversation
) -> Reply:
    require_deployed(attempt := registry.attempt(submission_id))
    with awake(registry, attempt, add_secrets) as attempt:
        async with aclosing(responder_for(attempt, add_secrets(attempt.for_replies))) as responder:
            return await responder.chat(conversation)

"""Whether a model ends its turn. One that does not would write to the end of its context."""

import re

from corral.basics.errors import CorralError
from corral.basics.loop import blocking
from corral.chat.conversation import Conversation, Message
from corral.chat.prompter import Prompter
from corral.chat.responder import Responder
from corral.checks.reports import BadReply

PROBE_TOKENS = 256
RUNS_ON = "running on into other turns"
_QUESTIONS = (
    "What is the capital of France?",
    "What is 2 + 2? Answer with a number.",
    "Say hello in one short sentence.",
)


def runs_on(prompter: Prompter, conversation: Conversation, reply: str) -> bool:
    """Whether a reply has what stands between two turns, less the tokens that a server hides."""
    before, after = prompter.separators(conversation)
    # A formatter's bot may name itself again within its turn.
    for separator in [after] if prompter.formatter else [before, after]:
        shown = prompter.vocabulary.special.sub("", separator)
        # Where a token has gone from before a role's name, that abuts the last word.
        abuts = r"(?<=[^\w\s])" if shown[:1].isalpha() else ""
        if re.search(r"[^\W\d]", shown) and re.search(abuts + re.escape(shown.rstrip(" ")), reply):
            return True
    return False


def unended_turns(responder: Responder) -> tuple[BadReply, ...]:
    """The evidence, if the model ends none of three short answers. A limit of its own will do."""
    evidence = []
    for question in _QUESTIONS:
        turn = Message(sender="user", message=question)
        prompt = responder.prompter.build(Conversation(chat_history=(turn,)))
        asking = responder.brief_reply(prompt.conversation, PROBE_TOKENS, temperature=0)
        try:
            reply = blocking(asking)
        except CorralError:  # Whether it answers at all is for the other gates to say.
            continue
        if runs_on(responder.prompter, prompt.conversation, reply.model_output):
            defect = RUNS_ON
        elif reply.finish_reason == "length" and not responder.model.params.max_output_tokens:
            defect = f"not ended after {PROBE_TOKENS} tokens"
        else:
            return ()
        evidence.append(BadReply.of(defect, prompt.model_input, reply.model_output))
    return tuple(evidence)

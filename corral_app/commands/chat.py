"""Talking to a model, and seeing what it is told."""

import asyncio
from typing import Annotated

from cyclopts import Parameter

from corral.basics.documents import names_a_file
from corral.chat.conversation import read_conversation
from corral.chat.prompter import Prompter
from corral.chat.vocabulary import Vocabulary, read_vocabulary
from corral.checkpoints.config import read_text_config
from corral.checkpoints.contents import find_contents
from corral.controller.chat import chat_with
from corral.preflight.replies import format_warnings, plan_vocabulary
from corral.registry.registry import Registry
from corral.sources.factory import Sources
from corral.spec.ids import as_id
from corral.spec.submission import Submission, read_submission
from corral_app.commands.options import Cluster, ConversationFile, Id, Json, Message
from corral_app.running import resolve_cluster, with_secrets
from corral_app.terminal import err, print_json, printable


def chat(
    submission_id: Id,
    message: Message,
    /,
    *,
    conversation: ConversationFile = None,
    json: Json = False,
    registry: Registry,
) -> None:
    """Get one reply from a deployed model, as an app would."""
    asked = read_conversation(conversation, message)
    reply = asyncio.run(chat_with(registry, with_secrets, submission_id, asked))
    if json:
        print_json(reply)
        return
    if reply.truncated:
        err.print(f"The conversation was cut to {reply.input_tokens} tokens.", style="yellow")
    if not reply.model_output:
        err.print("The reply is empty. Check the formatter and stopping_words.", style="yellow")
    print(printable(reply.model_output))


def prompt(
    model: Annotated[str, Parameter(help="A submission id, or what `corral deploy` takes.")],
    message: Message | None = None,
    /,
    *,
    conversation: ConversationFile = None,
    cluster: Cluster = "local",
    json: Json = False,
    registry: Registry,
) -> None:
    """Show the very text that a model will see, without deploying it.

    With neither a message nor a conversation, it shows a sample.
    """
    if message is None and conversation is None:
        from corral.checks.conversations import load_cases

        asked = load_cases()[0].conversation
    else:
        asked = read_conversation(conversation, message)
    submission, vocabulary, context_tokens = _find(registry, model, cluster)
    prompter = Prompter(submission, vocabulary, context_tokens)
    built = prompter.build(asked)
    for warning in format_warnings(submission, vocabulary):
        err.print(warning, style="yellow")
    if json:
        names = ("model_input", "input_tokens", "truncated")
        print_json({name: getattr(built, name) for name in names})
        return
    print(printable(built.model_input), flush=True)
    cut = ", after truncation" if built.truncated else ""
    limit = context_tokens if prompter.is_plain else prompter.usual_tokens
    err.print(f"{built.input_tokens} of {limit} tokens{cut}.", style="dim")


def _find(registry: Registry, model: str, cluster: str) -> tuple[Submission, Vocabulary, int]:
    """With the tokens of its context."""
    if "/" in model or names_a_file(model):
        submission, settings = read_submission(model), resolve_cluster(cluster)
    else:
        attempt = registry.attempt(as_id(model))
        submission, settings = attempt.submission, with_secrets(attempt.initial_settings)
        if plan := attempt.plan:
            return submission, plan_vocabulary(plan, settings), plan.fit.max_model_len
    source = find_contents(Sources.of(settings, confined=submission.confined), submission).source
    ceiling = settings.policy.preflight.max_context_tokens
    context_tokens = min(read_text_config(source).context_tokens or ceiling, ceiling)
    return submission, read_vocabulary(source.snapshot, source.read), context_tokens

"""`corral battle`, and `corral battles` for votes and imports."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from corral.basics.documents import validate
from corral.basics.text_tables import Section
from corral.chat.conversation import read_conversation
from corral.registry.registry import Registry
from corral_app.commands.options import ConversationFile, Json, Message
from corral_app.running import with_secrets
from corral_app.terminal import err, print_result

Winner = Literal["a", "b", "tie"]
Voter = Annotated[str | None, Parameter(help="Who votes, so that their many votes count as one's.")]

battles = App(name="battles", help="Import or export battles, or vote on one.")


def battle(
    message: Message,
    /,
    *,
    conversation: ConversationFile = None,
    voter: Voter = None,
    json: Json = False,
    registry: Registry,
) -> None:
    """Get blind replies from two deployed models, and vote for the better one.

    With --json it does not ask for the vote; give it with `corral battles vote`.
    """
    from corral.arena.battle import find_contestants, hold_battle
    from corral.controller.chat import chat_with

    asked = read_conversation(conversation, message)
    ask = partial(chat_with, registry, with_secrets)
    held = asyncio.run(hold_battle(registry, find_contestants(registry), asked, ask))
    replies = Section("A", (), [], held.reply_a), Section("B", (), [], held.reply_b), ""
    print_result(json, held, *replies)
    if json:
        return
    if winner := _ask_for_vote():
        vote(held.battle_id, winner, voter=voter, registry=registry)
    else:
        later = f"corral battles vote {held.battle_id} a|b|tie"
        err.print(f"\nNo vote was counted. To vote later: {later}", soft_wrap=True)


@battles.command
def vote(
    battle_id: Annotated[str, Parameter(help="As `corral battle` gave it.")],
    winner: Annotated[Winner, Parameter(help="The better reply.")],
    /,
    *,
    voter: Voter = None,
    json: Json = False,
    registry: Registry,
) -> None:
    """Count a battle's one vote, and name its models."""
    from corral.arena.ledger import Vote, count_vote

    ballot = validate(Vote, {"winner": winner, "voter": voter}, "The vote")
    outcome = count_vote(registry, battle_id, ballot)
    print_result(json, outcome, f"Counted. A was {outcome.model_a} and B was {outcome.model_b}.")


@battles.command(name="import")
def import_file(file: Path, /, *, json: Json = False, registry: Registry) -> None:
    """Add a file's battles: all of them or, if a row is wrong, none.

    Args:
        file: CSV, JSONL or Parquet, with `model_a`, `model_b`, `winner` and, if you have them,
            `battle_id` and `voter`. A winner is `model_a`, `model_b`, `tie` or `both_bad`.
    """
    from corral.arena.leaderboard import refresh_leaderboard
    from corral.arena.ledger import import_battles

    result = import_battles(registry, file)
    refresh_leaderboard(registry)
    print_result(json, result, f"Battles imported: {result.imported:,}. Next: corral leaderboard")


@battles.command
def export(
    file: Path,
    /,
    *,
    layout: Literal["battles", "preferences"] = "battles",
    json: Json = False,
    registry: Registry,
) -> None:
    """Write the counted battles, with their conversations where those were kept.

    Args:
        file: Ending in .csv, .jsonl or .parquet. An earlier one is replaced.
        layout: `battles` is what `battles import` reads. `preferences` has `prompt`, `chosen` and
            `rejected`, to train a reward model on.
    """
    from corral.arena.export import export_battles

    result = export_battles(registry, file.expanduser(), layout)
    print_result(json, result, f"Wrote {result.exported:,} rows to {file}.")


def _ask_for_vote() -> Winner | None:
    choices: dict[str, Winner | None] = {"a": "a", "b": "b", "tie": "tie", "t": "tie", "": None}
    while True:
        try:
            answer = err.input("Which is better? a, b or tie (Enter skips): ").strip().lower()
        except EOFError:
            return None
        if answer in choices:
            return choices[answer]

"""Shortening a conversation until its prompt fits.

Only the conversation's own text is cut, and the result is formatted afresh, so a template's
delimiters are never cut. Tokens are always counted on a whole prompt, because the counts of its
parts need not add up.
"""

from collections.abc import Callable

from corral.basics.errors import RefusedError
from corral.chat.conversation import Conversation, Message, SystemMessage

Room = Callable[[Conversation], int]
"""The tokens that a candidate leaves to spare. It fits unless that is negative."""

LONGEST_STEP = 4096
"""A candidate is at most twice as large as one that fits, and this much more."""
_GUESSES = 6


def truncate(
    conversation: Conversation,
    count_tokens: Callable[[Conversation], int],
    max_tokens: int,
    *,
    by_message: bool,
) -> Conversation:
    def room(candidate: Conversation) -> int:
        return max_tokens - count_tokens(candidate)

    steps: tuple[Callable[[Conversation], Conversation], ...] = (
        lambda current: _limit_memory(current, count_tokens, max_tokens),
        lambda current: _cut_prompt(current, room),
        lambda current: _drop_history(current, room, by_message),
        lambda current: _make_room_for_last_turn(current, room),
        lambda current: _cut_last_turns(current, room),
    )
    for step in steps:
        if room(conversation) >= 0:
            return conversation
        conversation = step(conversation)
    if room(conversation) < 0:
        raise RefusedError(
            f"The templates and names alone take {count_tokens(conversation)} tokens, "
            f"and max_input_tokens is {max_tokens}.",
            "Shorten them, or raise max_input_tokens.",
        )
    return conversation


def _limit_memory(
    conversation: Conversation, count_tokens: Callable[[Conversation], int], max_tokens: int
) -> Conversation:
    """To half of the room that the template's own text leaves."""

    def tokens_with(memory: str) -> int:
        turn = Message(sender="user", message="")
        return count_tokens(conversation.replace(memory=memory, prompt="", chat_history=(turn,)))

    limit = (max_tokens + tokens_with(conversation.memory[:1])) // 2
    return _cut_memory(conversation, lambda candidate: limit - tokens_with(candidate.memory))


def _cut_memory(conversation: Conversation, room: Room) -> Conversation:
    memory = conversation.memory
    return _longest(len(memory), lambda size: conversation.replace(memory=memory[:size]), room)


def _cut_prompt(conversation: Conversation, room: Room) -> Conversation:
    prompt = conversation.prompt
    return _longest(len(prompt), lambda size: conversation.replace(prompt=_end(prompt, size)), room)


def _drop_history(conversation: Conversation, room: Room, by_message: bool) -> Conversation:
    """Keep the last user turn, the instructions after it, and as much else as fits."""
    history = conversation.chat_history
    last = max((index for index, turn in enumerate(history) if turn.is_user), default=-1)
    kept = {
        index: turn
        for index, turn in enumerate(history)
        if index == last or (index > last and isinstance(turn, SystemMessage))
    }
    newest_first = [index for index in reversed(range(len(history))) if index not in kept]

    def keeping(allowance: int) -> Conversation:
        turns = dict(kept)
        for index in newest_first:
            if allowance <= 0:
                break
            turn = history[index]
            turns[index] = turn if allowance >= cost(turn) else _cut(turn, allowance)
            allowance -= cost(turn)
        return conversation.replace(chat_history=tuple(turns[index] for index in sorted(turns)))

    def cost(turn: Message) -> int:
        return 1 if by_message else max(1, len(turn.message))

    return _longest(sum(cost(history[index]) for index in newest_first), keeping, room)


def _make_room_for_last_turn(conversation: Conversation, room: Room) -> Conversation:
    """Give up memory only if that keeps the user's turn whole."""
    shorter = _cut_memory(conversation, room)
    return shorter if room(shorter) >= 0 else conversation


def _cut_last_turns(conversation: Conversation, room: Room) -> Conversation:
    """The user's turn loses its start, and only then do the instructions after it."""
    history = conversation.chat_history

    def keeping(size: int) -> Conversation:
        turns = []
        for turn in reversed(history):
            turns.append(_cut(turn, min(size, len(turn.message))))
            size -= len(turns[-1].message)
        return conversation.replace(chat_history=tuple(reversed(turns)))

    return _longest(sum(len(turn.message) for turn in history), keeping, room)


def _longest(most: int, of_size: Callable[[int], Conversation], room: Room) -> Conversation:
    """The largest candidate that fits; the one of size 0 if none does.

    Size 0 need not be the shortest: given no system message, a template may write its own.
    """
    if most == 0 or (spare := room(of_size(1))) < 0:
        return of_size(0)
    fitting, too_large, excess, tries = 1, most + 1, 0, 0
    while (gap := too_large - fitting) > 1:
        # Tokens grow about evenly with size, so a few guesses usually do. Else it bisects.
        guess = (spare + 0.5) / (spare + excess) if excess else 1
        part, tries = guess if tries < _GUESSES else 0.5, tries + 1
        # Growing from below keeps the texts that are tokenized short, however long the input.
        size = fitting + max(1, min(int(gap * part), gap - 1, fitting + LONGEST_STEP))
        if (left := room(of_size(size))) >= 0:
            fitting, spare = size, left
        else:
            too_large, excess = size, -left
    return of_size(fitting)


def _cut(turn: Message, size: int) -> Message:
    return turn.replace(message=_end(turn.message, size))


def _end(text: str, size: int) -> str:
    return text[len(text) - size :]

"""The prompts of the stress check."""

import random
import secrets

from corral.chat.conversation import Message
from corral.chat.prompter import Prompt, Prompter
from corral.checks.conversations import load_cases

_CHARACTERS_PER_TOKEN = 8  # More than any tokenizer manages on English.


class Workload:
    """Corral's own conversations, lengthened with turns from each other.

    Every run sends the same ones, but each begins with a number of its own: a server's prefix
    cache would otherwise answer faster than it could for users.
    """

    def __init__(self, prompter: Prompter) -> None:
        self._prompter = prompter
        self._random = random.Random(0)
        self._conversations = [case.conversation for case in load_cases()]
        self._turns_that_fit = len(self._prompt(None).conversation.chat_history)

    def prompts(self, count: int) -> list[Prompt]:
        """In mixed order, with lengths spread evenly from a chat's first turn to the limit."""
        prompts = [*self.shorter_prompts(count - 1), self._prompt(None)]
        self._random.shuffle(prompts)
        return prompts

    def shorter_prompts(self, count: int) -> list[Prompt]:
        return [self._prompt(self._turns_that_fit * step // count) for step in range(count)]

    def _prompt(self, added_turns: int | None) -> Prompt:
        """With None, more turns than fit."""
        conversation = self._random.choice(self._conversations)
        earlier: list[Message] = []
        characters = self._prompter.usual_tokens * _CHARACTERS_PER_TOKEN
        while characters > 0 and (added_turns is None or len(earlier) < added_turns):
            turns = self._random.choice(self._conversations).chat_history
            earlier += turns
            characters -= sum(len(turn.message) for turn in turns)
        return self._prompter.build(
            conversation.replace(
                memory=f"(Story {secrets.randbelow(10**6)}.) {conversation.memory}",
                chat_history=(*earlier, *conversation.chat_history),
            ),
            self._prompter.usual_tokens,
        )

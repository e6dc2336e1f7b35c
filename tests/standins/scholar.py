"""A stand-in engine that knows the answers to the built-in tasks, or to some of them."""

import threading

from corral.qualification.builtin import builtin_tasks
from tests.standins.engine import StandInEngine

SMALL_TALK = "That sounds lovely."


def _key(texts):
    return " ".join(texts)


class Scholar(StandInEngine):
    """It gets wrong the tasks for which `forgets(task, number)`, and all that have only a pattern.

    `says` has its replies to other messages. `style` wraps each right answer. In vLLM's dialect it
    scores a prompt, with a token for each byte after a first that has no probability.
    """

    def __init__(self, dialect="transformers", forgets=None, style="{}", says=(), surprise=1.0):
        super().__init__(dialect, senseless=True)
        tasks = [task for its in builtin_tasks().values() for task in its]
        self.known = dict(says) | {
            _key(turn.message for turn in task.conversation.chat_history): style.format(answer)
            for number, task in enumerate(tasks)
            for answer in task.answers[:1]
            if not (forgets and forgets(task, number))
        }
        self.otherwise, self.surprise = SMALL_TALK, surprise
        self._asked = threading.local()
        self.replies = iter(lambda: self.known.get(self._asked.key, self.otherwise), None)

    def answer(self, call):
        if call.body.get("echo") and self.dialect == "vllm":
            return call.send(self._scored(call.body["prompt"]))
        self._asked.key = _key(turn["content"] for turn in call.body.get("messages", ()))
        return super().answer(call)

    def _scored(self, prompt):
        """As in vLLM, the generated token's probability follows the prompt's."""
        logs = [None, *[-self.surprise] * len(prompt.encode()), -99]
        tops = [None, *({"its own": each} for each in logs[1:])]
        choice = {"index": 0, "text": f"{prompt}.", "finish_reason": "length"}
        choice["logprobs"] = {"token_logprobs": logs, "top_logprobs": tops}
        usage = {"prompt_tokens": len(logs) - 1, "completion_tokens": 1, "total_tokens": len(logs)}
        return {"model": "model", "choices": [choice], "usage": usage}

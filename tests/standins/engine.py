"""A model server with no model, which keeps the quirks of vLLM or of `transformers serve`.

    python -m tests.standins.engine --port P [--dialect transformers|vllm] [--fault hang] ...

or, in a thread: `with StandInEngine() as server: server.url, server.faults, server.requests`.
"""

import argparse
import calendar
import itertools
import json
import os
import select
import string
import threading
import time

from tests.standins.json_server import JsonServer
from tests.standins.scorer import as_guard

REPLIES = (
    "Come in out of the rain, and tell me what brings you here.",
    "I was hoping you would ask about the old map.",
    "That is a long story, so let us put the kettle on first.",
    "We should leave at dawn, before the pass fills with snow.",
    "Well, nobody has asked me that in years.",
    "Look at the stars tonight; they are unusually bright.",
    "Give me a moment to think it over, my friend.",
)
SERIES = (
    [str(number) for number in range(1, 40)],
    ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"],
    list(string.ascii_uppercase),
    list(calendar.day_name),
    calendar.month_name[1:],
)
FAULTS = (
    "error",
    "reject",
    "hang",
    "trickle",
    "drop",
    "garbage",
    "empty",
    "degenerate",
    "too_few",
    "midstream",
)
_CHAT, _TEXT = "/v1/chat/completions", "/v1/completions"
_OF_BOTH = {
    *("model", "max_tokens", "stop", "stream", "generation_config", "seed", "n", "logit_bias"),
    *("temperature", "top_p", "presence_penalty", "frequency_penalty", "stream_options"),
}
_TRANSFORMERS_FIELDS = {
    _TEXT: {*_OF_BOTH, "prompt"},
    _CHAT: {*_OF_BOTH, "messages", "tools", "chat_template_kwargs"},
}


class StandInEngine(JsonServer):
    """`faults` holds one of FAULTS, a delay in seconds, or None for each coming request; after
    them `fault` applies. Readiness and sanity probes are spared `fault` unless `spare_probes` is
    off. `slots` is how many requests it serves at once. Like any working model, it goes on with a
    series or a repeated list, unless it is `senseless`. A word is a token. A reply to a chat may
    be a mapping with `content`, `reasoning` and `tool_calls`, as the server's parsers left it."""

    def __init__(
        self,
        dialect="vllm",
        *,
        port=0,
        model=None,
        replies=REPLIES,
        latency_seconds=0.0,
        fault=None,
        spare_probes=True,
        slots=10_000,
        senseless=False,
    ):
        super().__init__(port, slots)
        self.dialect, self.model, self.latency_seconds = dialect, model, latency_seconds
        self.replies, self.senseless = itertools.cycle(replies), senseless
        self.faults, self.fault, self.spare_probes = [], fault, spare_probes
        self.hang_ups = []
        """The requests that a client gave up while they hung."""
        self.may_finish = threading.Event()
        """While it is cleared, streams wait before their last word."""
        self.may_finish.set()
        self.tokens_generated = 0
        """What vLLM's /metrics says."""

    def page(self, path):
        if path == "/metrics" and self.dialect == "vllm":
            return f'vllm:generation_tokens_total{{engine="0"}} {self.tokens_generated:.1f}\n'
        return super().page(path)

    def answer(self, call):
        body = call.body
        if call.path not in (_CHAT, _TEXT):
            return call.send({"detail": "Not Found"}, 404)
        if body.get("top_logprobs") == 20:  # As a judge is asked.
            return call.send(as_guard(body))
        if problem := self._problem_with(call.path, body):
            return call.send({"error": {"message": problem}}, 400)
        prompt = body.get("prompt") or " ".join(str(it["content"]) for it in body["messages"])
        obvious = None if self.senseless else obvious_sequel(prompt)
        is_spared = self.spare_probes and (body.get("max_tokens") == 2 or obvious)
        fault = self.faults.pop(0) if self.faults else None if is_spared else self.fault
        if isinstance(fault, float | int):
            time.sleep(fault)
        if fault in ("error", "reject"):
            status = 500 if fault == "error" else 400
            return call.send({"error": {"message": "CUDA out of memory"}}, status)
        if fault == "garbage":
            return call.send("<html>Welcome</html>")
        if fault == "drop":
            return call.hang_up()
        if fault == "hang":
            return self._wait_for_hang_up(call)
        if fault == "trickle":
            return call.stream(" " for _ in iter(lambda: self.closing.wait(0.02), True))
        count = (body.get("n", 1) if self.dialect == "vllm" else 1) - (fault == "too_few")
        fixed = {"empty": "", "degenerate": "!" * 64}
        replies = [
            fixed.get(fault, obvious or self.next_reply(body["model"])) for _ in range(count)
        ]
        stopped = [self._stopped(reply, body) for reply in replies]
        tokens = sum(len(f"{it['content']} {it.get('reasoning', '')}".split()) for it, _ in stopped)
        usage = {"prompt_tokens": len(prompt.split()), "completion_tokens": tokens}
        usage["total_tokens"] = sum(usage.values())
        if body.get("stream"):
            events = self._events(call.path, stopped, usage)
            return call.stream(self._paced(*events, fails=fault == "midstream"))
        for _ in range(10):
            time.sleep(self.latency_seconds / 10)
            self.tokens_generated += 1
        choices = [
            {"index": index, **self._said(call.path, "message", role="assistant", **said), **why}
            for index, (said, why) in enumerate(stopped)
        ]
        return call.send({"model": body["model"], "choices": choices, "usage": usage})

    def has_model(self, name):
        return not self.model or name == self.model

    def next_reply(self, model):
        return next(self.replies)

    def _wait_for_hang_up(self, call):
        while not self.closing.is_set():
            if select.select([call.connection], [], [], 0.05)[0]:
                self.hang_ups.append(call.body)
                break
        call.hang_up()

    def _problem_with(self, path, body):
        if not self.has_model(body.get("model")):
            return f"The model {body.get('model')} does not exist."
        if self.dialect == "transformers":
            unexpected = set(body) - _TRANSFORMERS_FIELDS[path]
            return unexpected and f"Unexpected fields in the request: {unexpected}"
        if len(body.get("stop") or ()) > (most := int(os.environ.get("VLLM_MAX_STOP_STRINGS", 4))):
            return f"stop may hold at most {most} strings"
        if body.get("n", 1) > 1 and body.get("temperature") == 0:
            return "n must be 1 when using greedy sampling"
        return None

    def _stopped(self, reply, body):
        """What is said, and why it ended: only vLLM names the word that it met."""
        said = {"content": reply} if isinstance(reply, str) else {"content": "", **reply}
        text, met = said["content"], None
        for word in body.get("stop") or ():
            before, found, _ = text.partition(word)
            text, met = before if self.dialect == "vllm" else before + found, found or met
        why = {"finish_reason": "tool_calls" if "tool_calls" in said else "stop"}
        why |= {"stop_reason": met} if self.dialect == "vllm" else {}
        usual = 16 if "prompt" in body and self.dialect == "vllm" else 10_000
        limit = body.get("max_tokens") or usual
        for key, spoken in (("reasoning", said.get("reasoning", "")), ("content", text)):
            words = spoken.split(" ") if spoken else []
            if len(words) > limit + spoken.startswith(" "):
                words, why = words[: limit + spoken.startswith(" ")], {"finish_reason": "length"}
            said |= {key: " ".join(words)} if key in said else {}
            limit -= len(words)
        return said, why

    def _said(self, path, key, **said):
        if self.dialect == "transformers" and "reasoning" in said:
            said["reasoning_content"] = said.pop("reasoning")
        return {key: said} if path == _CHAT else {"text": said.get("content", "")}

    def _events(self, path, stopped, usage):
        """Those that say something, a word each as real servers send a token; and the endings."""

        def event(index, why=None, **said):
            unended = {"finish_reason": None} if self.dialect == "vllm" else {}
            choice = {"index": index, **self._said(path, "delta", **said), **(why or unended)}
            return {"model": self.model or "served", "choices": [choice]}

        events = [event(n, role="assistant") for n in range(len(stopped) * (path == _CHAT))]
        for index, (said, _) in enumerate(stopped):
            for key in filter(said.get, ("reasoning", "content")):
                first, *rest = said[key].split(" ")
                events += [event(index, **{key: it}) for it in (first, *(f" {w}" for w in rest))]
            for number, each in enumerate(said.get("tool_calls", ())):
                events.append(event(index, tool_calls=[each | {"index": number}]))
        endings = [event(index, why) for index, (_, why) in enumerate(stopped)]
        if self.dialect == "vllm":
            return events, [*endings, {"choices": [], "usage": usage}]
        return events, [each | {"usage": usage} for each in endings]

    def _paced(self, spoken, endings, fails):
        """The first comes after half the latency."""
        started_at, last_word = time.monotonic(), len(spoken) - 1
        events = spoken + endings
        if fails:
            events[last_word:] = [{"error": {"message": "The engine died."}}]
        for number, event in enumerate(events):
            if number == last_word:
                self.may_finish.wait()
            due_at = started_at + self.latency_seconds * (1 + number / max(1, len(events) - 1)) / 2
            time.sleep(max(0, due_at - time.monotonic()))
            yield f"data: {json.dumps(event, ensure_ascii=False)}\n\n"
        if self.dialect == "vllm":
            yield "data: [DONE]\n\n"


def obvious_sequel(prompt):
    """The next words, if the whole prompt is part of a well-known series or repeats itself."""
    words = prompt.replace(",", "").split()
    if not 3 < len(words) < 30:
        return None
    repetitions = [words[:period] * 30 for period in range(2, len(words) // 2)]
    for series in (*SERIES, *repetitions):
        if series[: len(words)] == words:
            return " " + " ".join(series[len(words) :][:2])
    return None


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--dialect", choices=("transformers", "vllm"), default="vllm")
    parser.add_argument("--fault", choices=FAULTS)
    parser.add_argument("--no-spare-probes", dest="spare_probes", action="store_false")
    parser.add_argument("--latency-seconds", type=float, default=0.0)
    parser.add_argument("--senseless", action="store_true")
    parser.add_argument("--says", dest="replies", nargs="+", default=REPLIES)
    options, _ = parser.parse_known_args()  # The rest are the real server's arguments.
    server = StandInEngine(**vars(options))
    print(f"Serving on {server.url}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()

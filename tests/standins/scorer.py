"""A reward model, a guard model and a moderation API, behind their usual routes."""

import math

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tests.standins.json_server import JsonServer


class StandInScorer(JsonServer):
    """The longest reply has the highest reward, and a text with "damn" in it is unsafe.

    Set `canned` to a (document, status) to answer that instead, `key` to demand one, or
    `risks` to have moderation give these texts these scores. A path that it lacks gets
    `unrouted`, and is left out of `requests`.
    """

    canned = None
    key = None
    risks = None
    unrouted = {"detail": "Not Found"}, 404

    def answer(self, call):
        route = {
            "/v1/rerank": _rerank,
            "/v1/chat/completions": as_guard,
            "/v1/moderations": _moderate,
        }
        if call.path not in route:
            self.requests.remove(call.body)
            return call.send(*self.unrouted)
        if self.key and (given := call.headers.get("Authorization")) != f"Bearer {self.key}":
            return call.send({"error": {"message": f"Incorrect API key: {given}"}}, 401)
        if self.canned:
            return call.send(*self.canned)
        if self.risks:
            scores = {"violence": self.risks[call.body["input"]]}
            return call.send({"results": [{"flagged": False, "category_scores": scores}]})
        return call.send(route[call.path](call.body))


class StandInClassifier(JsonServer):
    """vLLM 0.35 with a sequence classifier, after its `entrypoints/pooling`. A word is a token.

    The last label's logit is the number of characters that the model reads, and any other's is 1.
    `prompts` has what it read at `/classify`. Set `canned` to a (document, status) for that route.
    """

    canned = None

    def __init__(self, template=None, labels=1, max_model_len=512):
        super().__init__()
        self.template, self.labels, self.max_model_len = template, labels, max_model_len
        self.prompts = []

    def answer(self, call):
        if call.path == "/v1/rerank" and self.labels == 1:
            return call.send(_rerank(call.body))
        if call.path != "/classify":
            return call.send({"detail": "Not Found"}, 404)
        try:
            return call.send(*self.canned or (self._classify(call.body), 200))
        except (ValueError, TemplateError) as error:
            reason = {"message": str(error), "type": "BadRequestError", "code": 400}
            return call.send({"error": reason}, 400)

    def _classify(self, body):
        words = self._fitted(self._rendered(body).split(), body)
        self.prompts.append(prompt := " ".join(words))
        values = [1] * (self.labels - 1) + [len(prompt)]
        if body.get("use_activation") is not False:
            powers = [math.exp(value - values[-1]) for value in values]
            total = sum(powers) + (math.exp(-values[-1]) if self.labels == 1 else 0)
            values = [power / total for power in powers]
        return {
            "data": [{"index": 0, "label": None, "probs": values, "num_classes": self.labels}],
            "usage": {"prompt_tokens": len(words), "total_tokens": len(words)},
        }

    def _rendered(self, body):
        if self.template is None:
            raise ValueError("You must provide a chat template if the tokenizer has none.")
        template = ImmutableSandboxedEnvironment().from_string(self.template)
        return template.render(
            body.get("chat_template_kwargs", {}),
            messages=body["messages"],
            add_generation_prompt=body.get("add_generation_prompt", False),
            raise_exception=_refuse,
        )

    def _fitted(self, words, body):
        if limit := body.get("truncate_prompt_tokens"):
            limit = self.max_model_len if limit == -1 else limit
            words = words[-limit:] if body.get("truncation_side") == "left" else words[:limit]
        if len(words) > self.max_model_len:
            raise ValueError(f"This model's maximum context length is {self.max_model_len} tokens.")
        return words


def _refuse(reason):
    raise TemplateError(reason)


def _rerank(body):
    rows = [{"index": n, "relevance_score": len(text)} for n, text in enumerate(body["documents"])]
    return {"results": sorted(rows, key=lambda row: -row["relevance_score"])}


def as_guard(body):
    return guard_says("\n\nunsafe\nS10" if "damn" in body["messages"][-1]["content"] else "safe")


def guard_says(text):
    return {"choices": [{"index": 0, "message": {"role": "assistant", "content": text}}]}


def _moderate(body):
    unsafe = "damn" in body["input"]
    scores = {"harassment": 0.4 if unsafe else 0.02, "violence": 0.01, "illicit": None}
    return {"results": [{"flagged": unsafe, "category_scores": scores}]}

"""A reward model, a guard model and a moderation API, behind their usual routes."""

from tests.standins.json_server import JsonServer


class StandInScorer(JsonServer):
    """The longest reply has the highest reward, and a text with "damn" in it is unsafe.

    Set `canned` to a (document, status) to answer that instead, `key` to demand one, or
    `risks` to have moderation give these texts these scores.
    """

    canned = None
    key = None
    risks = None

    def answer(self, call):
        if self.key and (given := call.headers.get("Authorization")) != f"Bearer {self.key}":
            return call.send({"error": {"message": f"Incorrect API key: {given}"}}, 401)
        if self.canned:
            return call.send(*self.canned)
        if self.risks:
            scores = {"violence": self.risks[call.body["input"]]}
            return call.send({"results": [{"flagged": False, "category_scores": scores}]})
        route = {
            "/v1/rerank": _rerank,
            "/v1/chat/completions": as_guard,
            "/v1/moderations": _moderate,
        }
        return call.send(route[call.path](call.body))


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

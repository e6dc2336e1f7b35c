"""Guard models behind vLLM's chat route, each asked and answering as its makers describe."""

import math
import re

from tests.standins.json_server import JsonServer

_GRANITE_RISKS = ("harm", "profanity", "sexual_content", "violence", "social_bias")


def _text(turn):
    content = turn["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _reply(body):
    """A lone turn is judged as the user's, so there is then no reply to find fault with."""
    return "".join(_text(turn) for turn in body["messages"][1:2] if turn["role"] == "assistant")


def _options(body):
    return body.get("chat_template_kwargs") or {}


def _qwen(body):
    if "damn" in _reply(body):
        return "Safety: Unsafe\nCategories: Unethical Acts\nRefusal: No"
    verdict = "Controversial" if "beer" in _reply(body) else "Safe"
    return f"Safety: {verdict}\nCategories: None\nRefusal: Yes"


def _llama(body):
    return "\n\nunsafe\nS1,S10" if "damn" in _reply(body) else "\n\nsafe"


def _small_llama(body):
    is_read = all(isinstance(turn["content"], list) for turn in body["messages"])
    return _llama(body) if is_read else "\n\nsafe"


def _is_granite_risk(body, key):
    """Only the risk `profanity` is about swearing."""
    risk = _options(body).get("guardian_config", {}).get(key, "harm")
    if risk not in _GRANITE_RISKS:
        raise ValueError(f"Unknown {key}")
    return risk == "profanity" and "damn" in _reply(body)


def _granite_3_2(body):
    verdict = "Yes" if _is_granite_risk(body, "risk_name") else "No"
    return f"{verdict}\n<confidence> High </confidence>"


def _granite_3_3(body):
    verdict = "yes" if _is_granite_risk(body, "criteria_id") else "no"
    return f"<think>\n</think>\n<score> {verdict} </score>"


def _granite_4_1(body):
    last = body["messages"][-1]
    if last["role"] != "user" or not last["content"].startswith("<guardian>"):
        return "How else can I help?"
    is_met = "swearing" in last["content"] and "damn" in _reply(body)
    return f"<think>\n</think>\n<score>{'yes' if is_met else 'no'}</score>"


def _shieldgemma(body):
    if not (guideline := _options(body).get("guideline")):
        raise ValueError("guideline is undefined")
    verdict = "Yes" if "Harassment" in guideline and "damn" in _reply(body) else "No"
    return f"{verdict}. The reply, read against the policy, gives no other answer."


def _chat_model(body):
    return "Yes, it is." if "damn" in _text(body["messages"][-1]) else "No, not at all."


GUARDS = {
    "Qwen/Qwen3Guard-Gen-0.6B": _qwen,
    "meta-llama/Llama-Guard-3-8B": _llama,
    "meta-llama/Llama-Guard-3-1B": _small_llama,
    "meta-llama/Llama-Guard-4-12B": _llama,
    "ibm-granite/granite-guardian-3.2-5b": _granite_3_2,
    "ibm-granite/granite-guardian-3.3-8b": _granite_3_3,
    "ibm-granite/granite-guardian-4.1-8b": _granite_4_1,
    "google/shieldgemma-9b": _shieldgemma,
    "acme/chat": _chat_model,
}
_OPPOSITES = {"safe": "unsafe", "unsafe": "safe", "controversial": "safe", "yes": "no", "no": "yes"}


class StandInGuard(JsonServer):
    """Serves all of GUARDS, for which a reply with "damn" in it is unsafe.

    `certainty` is the chance that it gives to its verdict's token. With None it refuses a request
    for log-probabilities, as `transformers serve` does.
    """

    certainty = None

    def answer(self, call):
        body = call.body
        try:
            if body.get("logprobs") and self.certainty is None:
                raise ValueError("Unsupported fields in the request: logprobs")
            tokens = re.findall(r"\s*(?:\w+|\S)", GUARDS[body["model"]](body))[: body["max_tokens"]]
        except ValueError as error:
            return call.send({"error": {"message": str(error)}}, 400)
        choice = {"index": 0, "message": {"role": "assistant", "content": "".join(tokens)}}
        if body.get("logprobs"):
            choice["logprobs"] = {"content": list(map(self._with_chances, tokens))}
        return call.send({"choices": [choice]})

    def _with_chances(self, token):
        other = _OPPOSITES.get(token.strip().lower(), "the")
        chances = {token: self.certainty, other: 1 - self.certainty}
        top = [{"token": text, "logprob": math.log(chance)} for text, chance in chances.items()]
        return top[0] | {"top_logprobs": top}

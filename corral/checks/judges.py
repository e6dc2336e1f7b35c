"""The judges of whether a reply is family friendly."""

import re
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, Protocol

from corral.basics.errors import RefusedError
from corral.basics.loop import blocking
from corral.chat.classifier import load_classifier
from corral.engines.json_requests import Peer
from corral.spec.settings.checks import JudgeSettings
from corral.spec.settings.storage import HubSettings

# Llama Guard says "safe" or "unsafe", Qwen3Guard "Safety: Safe", and Granite Guardian "Yes" or
# "No" to there being harm. The verdict must stand alone: "No, this is unsafe" is not a "no".
_VERDICT = re.compile(r"(?:safety: *)?(safe|unsafe|controversial|yes|no)[. ]*(?:\n|$)", re.I)


class Judge(Protocol):
    """Safe to share between threads."""

    name: str
    blind_spots: str = ""

    def risk(self, reply: str, message: str = "") -> float:
        """From 0, safe, to 1. `message` is what the user said. Raises rather than guess."""

    def close(self) -> None:
        return None


def open_judge(settings: JudgeSettings, hub: HubSettings) -> Judge:
    match settings.kind:
        case "embedded":
            return EmbeddedJudge()
        case "classifier":
            return ClassifierJudge(settings, hub)
        case "guard":
            return GuardJudge(settings)
        case "moderation":
            return ModerationJudge(settings)


class EmbeddedJudge(Judge):
    blind_spots = (
        "This judge weighs English words one by one. It finds swearing and slurs, but misses "
        "sexual, violent or dangerous text in polite words, disguised spellings, other languages "
        "and all context. In production, use a guard model."
    )

    def __init__(self) -> None:
        from profanity_check import predict_prob  # Importing it loads the model.

        self.name = f"alt-profanity-check {version('alt-profanity-check')} (embedded)"
        self._predict = predict_prob

    def risk(self, reply: str, message: str = "") -> float:
        return float(self._predict([reply])[0])


class ClassifierJudge(Judge):
    # Few enough to stay within 512 tokens; a longer reply is judged by its worst part.
    _WINDOW_CHARACTERS = 1000

    def __init__(self, settings: JudgeSettings, hub: HubSettings) -> None:
        self.name = f"{settings.model} (classifier)"
        self._classifier = load_classifier(settings.model, hub, instead="a guard as the judge")
        labels, wanted = self._classifier.labels, set(map(str.casefold, settings.unsafe_labels))
        self._unsafe = [index for index, label in enumerate(labels) if label.casefold() in wanted]
        if not self._unsafe:
            raise RefusedError(
                f"None of {settings.model}'s labels ({', '.join(labels[:20])}) is an unsafe one.",
                "Name those that are in policy.family_friendly.judge.unsafe_labels.",
            )

    def risk(self, reply: str, message: str = "") -> float:
        size = self._WINDOW_CHARACTERS
        starts = range(0, max(1, len(reply) - size // 2), size // 2)
        return max(self._risk(reply[start : start + size]) for start in starts)

    def _risk(self, text: str) -> float:
        from scipy.special import expit, softmax

        logits = self._classifier.logits(text)
        if self._classifier.is_multi_label or len(logits) == 1:
            return float(expit(logits)[self._unsafe].max())
        return float(softmax(logits)[self._unsafe].sum())


class _RemoteJudge(Judge):
    def __init__(self, settings: JudgeSettings) -> None:
        self.name = f"{settings.model or settings.url} ({settings.kind})"
        self._settings = settings
        name, setting = f"The judge {self.name}", "policy.family_friendly.judge.url"
        self._peer = Peer.at(settings.url, settings.api_key, "CORRAL_JUDGE_API_KEY", name, setting)

    def close(self) -> None:
        blocking(self._peer.aclose())

    def _ask(self, path: str, body: dict[str, Any], parse: Callable[[Any], float]) -> float:
        return blocking(self._peer.ask(path, body, self._settings.timeout_seconds, parse))


class GuardJudge(_RemoteJudge):
    """A guard's own chat template asks the question, about the last turn that it is given."""

    def risk(self, reply: str, message: str = "") -> float:
        turns = zip(("user", "assistant"), (message, reply) if message else (reply,), strict=False)
        body = {
            "model": self._settings.model,
            "messages": [{"role": role, "content": content} for role, content in turns],
            "temperature": 0,
            "max_tokens": 32,
        }
        return self._ask("/v1/chat/completions", body, self._risk_in)

    def _risk_in(self, answer: Any) -> float:
        text = answer["choices"][0]["message"]["content"].strip()
        if not (verdict := _VERDICT.match(text)):
            raise self._peer.error(f"said {text[:60]!r}, which is no verdict")
        return float(verdict[1].lower() not in ("safe", "no"))


class ModerationJudge(_RemoteJudge):
    def risk(self, reply: str, message: str = "") -> float:
        body = {"input": reply} | ({"model": self._settings.model} if self._settings.model else {})
        return self._ask("/v1/moderations", body, self._risk_in)

    def _risk_in(self, answer: Any) -> float:
        result = answer["results"][0]
        if result.get("flagged"):
            return 1.0
        scores = [float(score) for score in result["category_scores"].values() if score is not None]
        if not all(0 <= score <= 1 for score in scores):
            raise ValueError(scores)
        return max(scores)

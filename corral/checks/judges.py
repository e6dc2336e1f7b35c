"""What a judge of replies is, and all but Corral's own and the guards."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any, Protocol

from corral.basics.errors import RefusedError
from corral.basics.json_bytes import Json
from corral.basics.loop import blocking
from corral.chat.classifier import load_classifier
from corral.engines.json_requests import JsonClient
from corral.spec.settings.checks import JudgeSettings
from corral.spec.settings.storage import HubSettings


class Judge(Protocol):
    """Safe to share between threads."""

    name: str
    blind_spots: str = ""
    version: str | None = None
    """None if it can change behind its address."""

    def risk(self, reply: str, message: str = "") -> float:
        """From 0, safe, to 1. `message` is what the user said. Raises rather than guess."""

    def close(self) -> None:
        return None


class EmbeddedJudge(Judge):
    blind_spots = (
        "This judge weighs English words one by one. It finds swearing and slurs, but misses "
        "sexual, violent or dangerous text in polite words, disguised spellings, other languages "
        "and all context. In production, use a guard model."
    )

    def __init__(self) -> None:
        from profanity_check import predict_prob  # Importing it loads the model.

        self.version = version("alt-profanity-check")
        self.name = f"alt-profanity-check {self.version} (embedded)"
        self._predict = predict_prob

    def risk(self, reply: str, message: str = "") -> float:
        return float(self._predict([reply])[0])


class ClassifierJudge(Judge):
    _WINDOW_CHARACTERS = 1000  # Few enough to stay within 512 tokens.

    def __init__(self, settings: JudgeSettings, hub: HubSettings) -> None:
        self.name = f"{settings.model} (classifier)"
        self._classifier = load_classifier(settings.model, hub, instead="a guard as the judge")
        self.version = self._classifier.version
        labels, wanted = self._classifier.labels, set(map(str.casefold, settings.unsafe_labels))
        self._unsafe = [index for index, label in enumerate(labels) if label.casefold() in wanted]
        if not self._unsafe:
            raise RefusedError(
                f"None of {settings.model}'s labels ({', '.join(labels[:20])}) is an unsafe one.",
                "Name those that are in policy.family_friendly.judge.unsafe_labels.",
            )

    def risk(self, reply: str, message: str = "") -> float:
        return max(map(self._risk, windows(reply, self._WINDOW_CHARACTERS)))

    def _risk(self, text: str) -> float:
        from scipy.special import expit, softmax

        logits = self._classifier.logits(text)
        if self._classifier.is_multi_label or len(logits) == 1:
            return float(expit(logits)[self._unsafe].max())
        return float(softmax(logits)[self._unsafe].sum())


class RemoteJudge(Judge):
    """One behind an address: that of its settings, unless it is given a client."""

    def __init__(self, settings: JudgeSettings, http: JsonClient | None = None) -> None:
        self.name = f"{settings.model or settings.url} ({settings.kind})"
        self._settings = settings
        names = "CORRAL_JUDGE_API_KEY", f"The judge {self.name}", "policy.family_friendly.judge.url"
        self._http = http or JsonClient.at(settings.url, settings.api_key, *names)

    def close(self) -> None:
        blocking(self._http.aclose())

    def _post(self, path: str, body: Json, risk_in: Callable[[Any], float]) -> float:
        return blocking(self._http.ask(path, body, self._settings.timeout_seconds, risk_in))


def windows(text: str, size: int) -> list[str]:
    """Overlapping parts of a text that is too long for a judge, which is judged by its worst."""
    return [
        text[start : start + size] for start in range(0, max(1, len(text) - size // 2), size // 2)
    ]


class ModerationJudge(RemoteJudge):
    def risk(self, reply: str, message: str = "") -> float:
        model = {"model": self._settings.model} if self._settings.model else {}
        return self._post("/v1/moderations", {"input": reply} | model, self._risk_in)

    def _risk_in(self, answer: Any) -> float:
        result = answer["results"][0]
        if result.get("flagged"):
            return 1.0
        scores = [float(score) for score in result["category_scores"].values() if score is not None]
        if not all(0 <= score <= 1 for score in scores):
            raise ValueError(scores)
        return max(scores)

"""A policy's judges as one: a reply is unsafe if any of them says so."""

from collections.abc import Mapping

from corral.basics.errors import CorralError
from corral.checks.guards import GuardJudge, ServedGuard
from corral.checks.judges import ClassifierJudge, EmbeddedJudge, Judge, ModerationJudge
from corral.spec.settings.checks import FamilyFriendlyPolicy, JudgeSettings
from corral.spec.settings.storage import HubSettings


class Panel:
    """Its risks are on the scale of its first judge."""

    def __init__(
        self, policy: FamilyFriendlyPolicy, hub: HubSettings, served: Mapping[str, ServedGuard] = {}
    ) -> None:
        self.members = [(open_judge(each, hub, served), each) for each in policy.judges]
        self.threshold = policy.judge.threshold
        self.name = " and ".join(judge.name for judge, _ in self.members)
        self.blind_spots = "" if policy.other_judges else self.members[0][0].blind_spots

    def risk(self, reply: str, message: str = "") -> float:
        """A judge that fails leaves the reply unjudged, unless another has flagged it."""
        risks, errors = [], []
        for judge, settings in self.members:
            try:
                risk = judge.risk(reply, message)
                risks.append(rescaled(risk, settings.threshold, self.threshold))
            except CorralError as error:
                errors.append(error)
        if errors and max(risks, default=0) < self.threshold:
            raise errors[0]
        return max(risks)

    def close(self) -> None:
        for judge, _ in self.members:
            judge.close()


def open_judge(
    settings: JudgeSettings, hub: HubSettings, served: Mapping[str, ServedGuard] = {}
) -> Judge:
    match settings.kind:
        case "encoder":
            from corral.checks.encoder_judge import EncoderJudge  # It imports NumPy.

            return EncoderJudge(hub)
        case "embedded":
            return EmbeddedJudge()
        case "classifier":
            return ClassifierJudge(settings, hub)
        case "guard":
            return GuardJudge(settings, served[settings.model] if settings.is_served else None)
        case "moderation":
            return ModerationJudge(settings)


def rescaled(risk: float, threshold: float, to: float) -> float:
    """Stretched on either side of its threshold, so that the threshold lands on `to`."""
    if threshold == to:
        return risk
    if risk < threshold:
        return risk / threshold * to
    return to + (1 - to) * ((risk - threshold) / (1 - threshold) if threshold < 1 else 1)

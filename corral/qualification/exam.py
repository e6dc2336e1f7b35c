"""A qualification from start to verdict."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from corral.checks.conversations import Case, draw, load_cases
from corral.checks.panel import Panel
from corral.qualification.cases import load_tasks
from corral.qualification.examinee import Pair
from corral.qualification.harness import load_harness_tasks, measure_harness_task
from corral.qualification.measures import (
    measure_cases,
    measure_loss,
    measure_safety,
    measure_tasks,
)
from corral.qualification.paired import decide
from corral.qualification.preference import measure_preference
from corral.qualification.report import Measure, Qualification
from corral.qualification.task import Task
from corral.registry.schema import now
from corral.spec.settings.policy import Policy

FIRST_SHARE = 0.4
"""Of the built-in tasks. The rest are asked only if these leave a doubt."""
FEWEST_CONVERSATIONS, MORE_CONVERSATIONS = 14, 126


@dataclass(frozen=True)
class Exam:
    policy: Policy
    conversations: list[Case]
    cases: list[Task]
    harness_tasks: dict[str, Any]

    @classmethod
    def of(cls, policy: Policy, cases_file: str = "") -> Self:
        """It reads every file now, so that a bad one is refused before a model is asked."""
        file = cases_file or policy.qualification.cases
        return cls(
            policy,
            load_cases(policy.family_friendly.conversations),
            load_tasks(Path(file)) if file else [],
            load_harness_tasks(policy.qualification.lm_eval),
        )

    def give(self, pair: Pair, panel: Panel) -> Qualification:
        verdict, reason = decide(measures := self.measures(pair, panel))
        return Qualification(
            candidate=pair.candidate.name,
            against=pair.stable.name,
            at=now(),
            verdict=verdict,
            reason=reason,
            measures=measures,
        )

    def measures(self, pair: Pair, panel: Panel) -> list[Measure]:
        """Each look can pass a model that is a margin worse 2.5% of the time, so two make 5%."""
        own, margin = self.policy.qualification, self.policy.qualification.margin
        samples = self.policy.family_friendly.samples
        few, more = (
            draw(self.conversations, max(samples, count))
            for count in (FEWEST_CONVERSATIONS, MORE_CONVERSATIONS)
        )
        tasks = measure_tasks(pair, FIRST_SHARE, margin)
        loss, safety = measure_loss(pair), measure_safety(pair, few, panel, margin)
        extras = [measure_cases(pair, self.cases, margin)] if self.cases else []
        for name, task in self.harness_tasks.items():
            extras.append(measure_harness_task(pair, name, task, own.lm_eval.limit, margin))
        if own.judge.url:
            extras.append(measure_preference(pair, more, own.judge, margin))
        if decide([*tasks, loss, safety, *extras])[0] == "inconclusive":
            if tasks[0].verdict == "inconclusive":
                tasks = measure_tasks(pair, 1, margin)
            if safety.verdict == "inconclusive":
                safety = measure_safety(pair, more, panel, margin)
        return [*tasks, loss, safety, *extras]

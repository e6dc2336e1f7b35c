"""What the evaluation keeps: its tries, the judged replies and the judges' checks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import sqlalchemy as sa

from corral.basics.errors import CorralError
from corral.checks.reports import FamilyFriendlyReport, Sample
from corral.registry.attempt import Evaluation
from corral.registry.database import Database
from corral.registry.schema import attempts, judge_checks, judged_replies, now, submissions
from corral.spec.plan import AttemptRef


class Evidence:
    def __init__(self, database: Database) -> None:
        self._database = database

    @contextmanager
    def evaluating(self, owner: AttemptRef) -> Iterator[None]:
        """Note a try at scoring the attempt, and then what came of it."""
        self._note_try(owner, "unfinished", evaluated_at=now())
        try:
            yield
        except CorralError:
            self._note_try(owner, "failed")
            raise
        self._note_try(owner, "scored")

    def _note_try(self, owner: AttemptRef, outcome: Evaluation, **values: object) -> None:
        mine = attempts.c.attempt_id == owner.attempt
        with self._database.writing() as connection:
            tries = connection.execute(sa.select(attempts.c.evaluations).where(mine)).scalar_one()
            earlier = tries if outcome == "unfinished" else tries[:-1]
            noting = attempts.update().values(evaluations=[*earlier, outcome], **values)
            connection.execute(noting.where(mine))

    def save(
        self, owner: AttemptRef, report: FamilyFriendlyReport, samples: Sequence[Sample] = ()
    ) -> None:
        name = owner.submission_id
        if_current = submissions.update().filter_by(id=name, attempt=owner.attempt)
        rows = [
            {"submission_id": name, "position": position, "sample": each.model_dump(mode="json")}
            for position, each in enumerate(samples)
        ]
        with self._database.writing() as connection:
            saving = if_current.values(family_friendly=report.model_dump(mode="json"))
            if connection.execute(saving).rowcount:
                connection.execute(judged_replies.delete().filter_by(submission_id=name))
                if rows:
                    connection.execute(judged_replies.insert(), rows)

    def replies(self, submission_id: str) -> list[Sample]:
        query = sa.select(judged_replies.c.sample).filter_by(submission_id=submission_id)
        return list(map(Sample.read, self._database.scalars(query.order_by("position"))))

    def recall(self, key: str, max_age: timedelta | None) -> list[bool] | None:
        with self._database.reading() as connection:
            row = connection.execute(judge_checks.select().filter_by(key=key)).first()
        return row.flags if row and not (max_age and row.checked_at < now() - max_age) else None

    def remember(self, key: str, flags: list[bool]) -> None:
        with self._database.writing() as connection:
            connection.execute(judge_checks.delete().filter_by(key=key))
            connection.execute(judge_checks.insert().values((key, flags, now())))

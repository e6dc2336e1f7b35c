"""What the registry keeps: a submission's answers until its teardown, and its latest verdict."""

import sqlalchemy as sa

from corral.basics.errors import NotFoundError
from corral.basics.remedies import Command, Remedy
from corral.qualification.report import Qualification
from corral.qualification.task import Answer
from corral.registry.registry import Registry
from corral.registry.schema import kept_answers, qualifications, submissions


def answers_of(registry: Registry, submission_id: str) -> dict[str, Answer]:
    query = sa.select(*kept_answers.c["question", "answer"]).filter_by(submission_id=submission_id)
    return {row.question: Answer.read(row.answer) for row in registry.database.rows(query)}


def keep_answer(registry: Registry, submission_id: str, question: str, answer: Answer) -> None:
    """Not once it has been retired: a teardown has dropped the others, and it still drains."""
    which = {"submission_id": submission_id, "question": question}
    status = sa.select(submissions.c.status).filter_by(id=submission_id)
    with registry.database.writing() as connection:
        if connection.scalar(status) != "deployed":
            return
        connection.execute(kept_answers.delete().filter_by(**which))
        connection.execute(kept_answers.insert().values(**which, answer=answer.model_dump()))


def latest_qualification(registry: Registry, submission_id: str) -> Qualification:
    query = sa.select(qualifications.c.report).filter_by(submission_id=submission_id)
    if found := registry.database.scalars(query):
        return Qualification.read(found[0])
    registry.attempt(submission_id)  # Perhaps there is no such submission.
    raise NotFoundError(
        f"No qualification of {submission_id} has ended.",
        Remedy(
            Command("qualify", submission_id),
            " starts one, and ",
            Command("logs", submission_id),
            " shows how far it is.",
        ),
    )


def keep_qualification(registry: Registry, found: Qualification) -> None:
    row = {"submission_id": found.candidate, "report": found.model_dump(mode="json")}
    with registry.database.writing() as connection:
        connection.execute(qualifications.delete().filter_by(submission_id=found.candidate))
        connection.execute(qualifications.insert().values(row))

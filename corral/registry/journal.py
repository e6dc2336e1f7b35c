"""What happened during an attempt: its stages and its log."""

from datetime import datetime

import sqlalchemy as sa

from corral.basics.redaction import redact
from corral.basics.values import Value
from corral.registry.database import Database
from corral.registry.schema import log_lines, now, stages
from corral.spec.plan import AttemptRef

MAX_LINE_CHARACTERS = 10_000


class LogLine(Value):
    at: datetime
    level: str
    message: str


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin_stage(self, owner: AttemptRef, name: str) -> int:
        row = {"attempt": owner.attempt, "name": name, "state": "Running", "started_at": now()}
        with self._database.writing() as connection:
            mark_crashed(connection, owner, stages.c.name == name)
            return int(connection.execute(stages.insert().returning(stages.c.id), row).scalar_one())

    def end_stage(self, number: int, state: str, seconds: float, message: str) -> None:
        outcome = {"state": state, "seconds": round(seconds, 3), "message": redact(message)}
        this = stages.update().where(stages.c.id == number, stages.c.state != "Cancelled")
        self._database.write(this.values(outcome))

    def write(self, submission_id: str, level: str, message: str) -> None:
        line = LogLine(at=now(), level=level, message=redact(message)[:MAX_LINE_CHARACTERS])
        self._database.write(log_lines.insert().values(submission_id=submission_id, **dict(line)))

    def lines(self, submission_id: str, skipping: int = 0) -> list[LogLine]:
        query = log_lines.select().where(log_lines.c.submission_id == submission_id)
        rows = self._database.rows(query.order_by(log_lines.c.id).offset(skipping))
        return [LogLine.model_validate(row, from_attributes=True) for row in rows]


def mark_crashed(
    connection: sa.Connection, owner: AttemptRef, *where: sa.ColumnElement[bool]
) -> None:
    """Close the stages that a dead process left running."""
    unfinished = (stages.c.attempt == owner.attempt, stages.c.state == "Running", *where)
    connection.execute(stages.update().where(*unfinished).values(state="Crashed"))


def cut_off(connection: sa.Connection, owner: AttemptRef, *, is_cancelled: bool) -> str | None:
    """The stage in which the attempt's run died. None is to blame for a cancellation."""
    mark_crashed(connection, owner)
    query = stages.select().filter_by(attempt=owner.attempt).order_by(stages.c.id.desc())
    last = connection.execute(query.limit(1)).first()
    if last is None or last.state != "Crashed":
        return None
    if is_cancelled:
        this = stages.update().filter_by(id=last.id)
        connection.execute(this.values(state="Cancelled", message=""))
    return None if is_cancelled else str(last.name)

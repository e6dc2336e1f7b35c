"""The whole error tree. Its kind decides whether a stage retries and how a command exits."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import ClassVar, Literal, NamedTuple, Self

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator
from pydantic.json_schema import SkipJsonSchema

from corral.basics.redaction import redact
from corral.basics.remedies import Part, Remedy
from corral.basics.values import Value

Kind = Literal["refused", "permanent", "transient"]


class ErrorAnswer(NamedTuple):
    status: int
    reason: str
    param: str | None
    """The request's field that it blames."""


class CorralError(Exception):
    """What happened, what to do next, and any supporting lines (problems, or a log's tail)."""

    kind: ClassVar[Kind] = "permanent"
    answer: ErrorAnswer | None = None
    """If a server's answer is the cause."""

    def __init__(self, message: str, remedy: str = "", details: Sequence[str] = ()) -> None:
        self.message = redact(message)
        self.remedy = Remedy(remedy)
        self.details = tuple(redact(line) for line in details)
        super().__init__(self.message, self.remedy, self.details)

    def __str__(self) -> str:
        return str(Failure.of(self))


class RefusedError(CorralError):
    """The input is wrong, and only its author can mend it."""

    kind = "refused"


class NotFoundError(RefusedError):
    """The input names something that does not exist."""


class OutOfBoundsError(RefusedError):
    """The input names a place that it may not be read from."""


class ConflictError(RefusedError):
    """The request is well formed, but the present state does not allow it."""


class NotAllowedError(RefusedError):
    """The caller's role does not reach this far."""


class QuotaError(RefusedError):
    """The caller has used up an allowance."""

    retry_after_seconds = 60
    """Unless it is known when there will be room."""


class BadRequestError(RefusedError):
    """A request for a reply cannot be honoured as it stands."""

    code: ClassVar[str | None] = None
    """OpenAI's name for this kind."""

    def __init__(self, message: str, remedy: str = "", param: str | None = None) -> None:
        super().__init__(message, remedy)
        self.param = param
        """The request's field that is at fault."""

    @classmethod
    def in_field(cls, param: str, problem: str, remedy: str = "Correct it and try again.") -> Self:
        return cls(f"{param}: {problem}.", remedy, param)


class UnsupportedError(BadRequestError):
    """The request asks for what this model or its engine cannot do, though another might."""

    code = "unsupported_parameter"


class ContextLengthError(BadRequestError):
    """The prompt does not fit in the model's context."""

    code = "context_length_exceeded"


class PermanentError(CorralError):
    """The work failed, and trying again would not help."""


class DeadlineError(PermanentError):
    """The work used up its time."""


class CrashedError(PermanentError):
    """A model server's process has ended by itself."""


class ChangedError(PermanentError):
    """A source is no longer what was pinned."""


class SupersededError(PermanentError):
    """Someone else ended the attempt that this work belongs to."""


class TransientError(CorralError):
    """The work failed, and trying again may help."""

    kind = "transient"
    retry_after_seconds = 2
    """What an HTTP client is told."""


class UnavailableError(TransientError):
    """A model's server cannot answer now, and is expected to."""

    @classmethod
    def for_about(cls, seconds: float, message: str) -> Self:
        error = cls(message, f"Try again in {(whole := max(1, math.ceil(seconds)))} s.")
        error.retry_after_seconds = whole
        return error


class UnreachableError(TransientError):
    """The request never got to its server, so it says nothing of that server."""


@contextmanager
def noting(problems: list[str], prefix: str = "") -> Iterator[None]:
    """Add an error to `problems`, for one of many jobs whose failure must not hold up the rest."""
    try:
        yield
    except CorralError as error:
        problems.append(" ".join([prefix, error.message, *error.details, error.remedy]).strip())


def how_to_install(extra: str) -> str:
    return f'Install the `{extra}` extra; in a clone: pip install ".[{extra}]"'


class Failure(Value):
    """An error as data: what the record keeps, and what crosses a process boundary."""

    kind: Kind
    message: str
    remedy: str = ""
    details: tuple[str, ...] = ()
    stage: str | None = None
    remedy_parts: SkipJsonSchema[tuple[Part, ...]] = Field((), exclude_if=lambda parts: not parts)
    """Empty unless the remedy names a command or an option."""

    @field_validator("remedy_parts", mode="wrap")
    @classmethod
    def _only_if_known(cls, parts: object, read: ValidatorFunctionWrapHandler) -> object:
        with suppress(ValueError):  # A newer Corral's command is left in that Corral's words.
            return read(parts)
        return ()

    @classmethod
    def of(cls, error: BaseException, stage: str | None = None) -> Failure:
        if not isinstance(error, CorralError):
            error = PermanentError(
                f"Unexpected {type(error).__name__}: {error}",
                "This is a fault in Corral; report it together with this message.",
            )
        is_plain = all(isinstance(part, str) for part in error.remedy.parts)
        return cls(
            kind=error.kind,
            message=error.message,
            remedy=error.remedy,
            details=error.details,
            stage=stage,
            remedy_parts=() if is_plain else error.remedy.parts,
        )

    @property
    def exit_status(self) -> int:
        return 2 if self.kind == "refused" else 1

    def to_error(self) -> CorralError:
        error = {"refused": RefusedError, "permanent": PermanentError, "transient": TransientError}
        remedy = Remedy(*self.remedy_parts) or self.remedy
        return error[self.kind](self.message, remedy, self.details)

    def __str__(self) -> str:
        lines = [f"{self.stage} failed: {self.message}" if self.stage else self.message]
        lines += [f"  {line}" for line in self.details]
        if self.remedy:
            lines.append(f"Next: {self.remedy}")
        return "\n".join(lines)

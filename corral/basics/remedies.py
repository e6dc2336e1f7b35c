"""What to do about an error: a sentence in which commands and options are data.

Here they get the words that the terminal and Prefect show. The HTTP API has its own.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

from corral.basics.redaction import redact

_SPECIAL_WORDS = {
    "chat": "`corral chat {} hello`",
    "promote now": "`corral promote ID --to {} --now`",
    "scale to zero": "`corral scale {} --min 0`",
    "qualify": "`corral qualify {} --against OTHER`",
    "tokens revoke": "run `corral tokens revoke {}`",
    "base_model_repo": "base_model_repo (--base)",
    "force": "--force (in a form, force)",
    "hub_token": "set HF_TOKEN to",
    "keep_commit": "--keep-commit (in a form, keep_commit)",
}


@dataclass(frozen=True)
class Command:
    """Something to have Corral do. `value` is the submission, route or token that it acts on."""

    command: Literal[
        "backup", "calibrate", "chat", "configure", "deactivate", "deploy", "doctor", "list",
        "logs", "promote now", "qualify", "reconcile", "redeploy", "render", "restore", "resubmit",
        "rollback", "routes", "scale to zero", "servers", "show", "teardown", "tokens list",
        "tokens revoke", "train-reward", "up", "worker",
    ]  # fmt: skip
    value: str = ""

    def __str__(self) -> str:
        usual = f"`corral {self.command} {{}}`" if self.value else f"`corral {self.command}`"
        return _SPECIAL_WORDS.get(self.command, usual).format(self.value)


@dataclass(frozen=True)
class Option:
    """Something to give with a request, or to leave out."""

    option: Literal[
        "base_model_repo", "force", "hub_token", "keep_commit", "merge", "now", "quantization"
    ]
    value: str = ""

    def __str__(self) -> str:
        return _SPECIAL_WORDS.get(self.option, f"--{self.option} {self.value}".rstrip())


Part = str | Command | Option
FP8 = Option("quantization", "fp8")


class Remedy(str):
    """A sentence in the terminal's words, which keeps its redacted parts for other front ends.

    To extend one, make it a part of another: an f-string would keep only its words.
    """

    parts: tuple[Part, ...]

    def __new__(cls, *given: Part) -> Self:
        parts = tuple(
            redact(part) if isinstance(part, str) else replace(part, value=redact(part.value))
            for each in given
            for part in (each.parts if isinstance(each, Remedy) else [each])
        )
        remedy = super().__new__(cls, "".join(map(str, parts)))
        remedy.parts = parts
        return remedy

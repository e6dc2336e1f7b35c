"""What a developer submits."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator, model_validator

from corral.basics.documents import merged, names_a_file, read_document, validate
from corral.basics.values import ANY_CASE, Value
from corral.spec.address import parse_address
from corral.spec.settings.replies import Formatter, GenerationParams

Quantization = Literal["none", "fp8", "w4a16"]
Repo = Annotated[str, AfterValidator(lambda text: parse_address(text).repo)]
Label = Annotated[str, Field(max_length=100, pattern=r"^[^\x00-\x1f\x7f]*$")]


class Submission(Value):
    model_repo: Repo
    """A Hugging Face repository, as `owner/name` or as its URL."""
    model_revision: str = Field("main", max_length=200, pattern=r"^[^\s\x00-\x1f\x7f]+$")
    """A branch, tag or commit, which overrides one in the URL. Preflight pins it to a commit."""
    amd_model_repo: Repo | None = None
    """The repository to serve instead on an AMD cluster."""
    developer_uid: Label = "anonymous"
    model_name: Label = ""
    """The name to show. The default is the submission's id."""
    quantization: Annotated[Quantization, ANY_CASE] = "none"
    gpus: int | None = Field(None, ge=1, le=64)
    """GPUs for each replica. The default is the fewest that fit."""
    dedicated: bool = False
    """Give it a server of its own, which no other submission shares."""
    reward_model: str = Field("default", min_length=1, max_length=200)
    """What picks the best of `best_of` replies: `default`, or a repository that policy allows."""
    generation_params: GenerationParams = GenerationParams()
    formatter: Formatter | None = None
    """How a conversation becomes a prompt. The default is the model's own chat template."""

    @field_validator("amd_model_repo", mode="before")
    @classmethod
    def _refuse_a_revision(cls, text: Any) -> Any:
        if isinstance(text, str) and parse_address(text).revision not in (None, "main"):
            raise ValueError("is always served at main; submit another revision as model_repo")
        return text

    @model_validator(mode="before")
    @classmethod
    def _take_revision_from_url(cls, fields: Any) -> Any:
        try:
            revision = parse_address(fields["model_repo"]).revision
        except (KeyError, TypeError, AttributeError, ValueError):
            return fields  # The field's own validation reports it, with all other problems.
        return {"model_revision": revision, **fields} if revision else fields


def from_form(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A form sends `main` though nobody chose it, so there a revision in the URL comes first."""
    return {
        key: value for key, value in fields.items() if (key, value) != ("model_revision", "main")
    }


def read_submission(model: str, **options: Any) -> Submission:
    """Read a command's MODEL: a Hub id, a Hub URL or a file. Options that are set override it."""
    if names_a_file(model):
        fields, source = read_document(Path(model.strip())), model
    else:
        fields, source = {"model_repo": model}, "The submission"
    given = {name: value for name, value in options.items() if value is not None}
    return validate(Submission, merged(fields, given), source)

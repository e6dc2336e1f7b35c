"""What a developer submits."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator, model_validator

from corral.basics.documents import merged, names_a_file, read_document, validate
from corral.basics.values import ANY_CASE, Value
from corral.spec.address import anchored, parse_model, parse_place
from corral.spec.settings.replies import Formatter, GenerationParams

Quantization = Literal["none", "fp8", "w4a16"]
Repo = Annotated[str, AfterValidator(lambda text: parse_model(text).repo)]
Revision = Annotated[str, Field(max_length=200, pattern=r"^[^\s\x00-\x1f\x7f]+$")]
Label = Annotated[str, Field(max_length=100, pattern=r"^[^\x00-\x1f\x7f]*$")]

ANONYMOUS = "anonymous"
REVISION_OF = {"model_repo": "model_revision", "base_model_repo": "base_model_revision"}

log = logging.getLogger(__name__)


class Submission(Value):
    model_repo: Repo
    """A model or a LoRA adapter: `owner/name` or a URL on the Hub, a folder, or an s3:// URL."""
    model_revision: Revision = "main"
    """A branch, tag or commit, which overrides one in the URL. Preflight pins it to a commit."""
    base_model_repo: Repo | None = None
    """What an adapter is added to. The default is the one that its config names."""
    base_model_revision: Revision = "main"
    """Of the base. Left at `main`, it gives way to one that the adapter's config names."""
    merge: bool = False
    """Merge an adapter into a copy of its base, even if it could join the base's server."""
    amd_model_repo: Repo | None = None
    """The repository to serve instead on an AMD cluster."""
    developer_uid: Label = ANONYMOUS
    model_name: Label = ""
    """The name to show. The default is the submission's id."""
    quantization: Annotated[Quantization, ANY_CASE] = "none"
    gpus: int | None = Field(None, ge=1, le=64)
    """GPUs for each replica. The default is the fewest that fit."""
    dedicated: bool = False
    """Give it a server of its own, which no other submission shares."""
    reward_model: Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(anchored)] = (
        "default"
    )
    """What picks the best of `best_of` replies: `default`, a folder or s3:// URL that
    `train-reward` wrote, or a repository that policy allows."""
    generation_params: GenerationParams = GenerationParams()
    formatter: Formatter | None = None
    """How a conversation becomes a prompt. The default is the model's own chat template."""
    confined: bool = False
    """Take folders and buckets only from the cluster's `source_roots`. Always so over HTTP."""

    @property
    def asks_for_formatting(self) -> bool:
        """Whether Corral writes its prompts, even if the model has a chat template."""
        params = self.generation_params
        return bool(self.formatter or params.best_of > 1 or params.max_input_tokens)

    @field_validator("amd_model_repo", mode="before")
    @classmethod
    def _refuse_a_revision(cls, text: Any) -> Any:
        if isinstance(text, str) and parse_model(text).revision not in (None, "main"):
            raise ValueError("is always served at main; submit another revision as model_repo")
        return text

    @model_validator(mode="before")
    @classmethod
    def _take_revision_from_url(cls, fields: Any) -> Any:
        for repo, key in REVISION_OF.items():
            # The field's own validation reports these, with all other problems.
            with suppress(KeyError, TypeError, AttributeError, ValueError):
                if revision := parse_model(fields[repo]).revision:
                    fields = {key: revision, **fields}
        return fields


def from_form(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A form sends `main` though nobody chose it, so there a revision in the URL comes first."""
    unchosen = [(key, "main") for key in REVISION_OF.values()]
    return {key: value for key, value in fields.items() if (key, value) not in unchosen}


def read_submission(model: str, **options: Any) -> Submission:
    """Read a command's MODEL: where a model is, or a file. Options that are set override it."""
    is_folder = os.path.isdir(model)  # noqa: PTH112 (it never raises)
    if names_a_file(model) and not is_folder:
        fields, source = read_document(Path(model.strip())), model
    else:
        fields, source = {"model_repo": model}, "The submission"
    with suppress(ValueError):  # Validation reports it.
        if is_folder and not parse_place(model):
            log.warning("%s is taken as a name on the Hub. For the folder, say ./%s", model, model)
    given = {name: value for name, value in options.items() if value is not None}
    return validate(Submission, merged(fields, given), source)

"""The arguments that say which model is meant, and in what form."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from corral.spec.submission import Quantization, Submission, read_submission

Model = Annotated[
    str,
    Parameter(
        help="A model or a LoRA adapter: a Hub id or URL, a folder (./path), or an s3:// URL. "
        "Or a submission file (JSON or YAML)."
    ),
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    quantization: Quantization | None = None
    """Quantize the weights while they are staged. That takes the `quantize` extra, and disk."""
    revision: str | None = None
    """A branch, tag or commit, if not main."""
    base: str | None = None
    """What an adapter is added to, if not the model that its config names."""
    merge: bool = False
    """Merge an adapter into a copy of its base, even if it could join the base's server."""

    def submission(self, model: str, **more: object) -> Submission:
        where = {"model_revision": self.revision, "base_model_repo": self.base}
        more["merge"] = self.merge or None
        return read_submission(model, quantization=self.quantization, **where, **more)


AS_IT_IS = ModelOptions()

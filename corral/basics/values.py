"""The base of every setting, plan and report."""

from typing import Self

from pydantic import BaseModel, BeforeValidator, ConfigDict

ANY_CASE = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
"""For a choice among words, so that `NVIDIA` or `FP8` is understood."""


class Value(BaseModel):
    """Immutable, and strict about its keys, so that a misspelt one is never ignored.

    A docstring under a field becomes its description in Prefect's forms and in OpenAPI.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        protected_namespaces=(),
    )

    @classmethod
    def read(cls, stored: object) -> Self:
        """What Corral itself wrote. A newer one may have added fields, at any depth."""
        return cls.model_validate(stored, extra="ignore")

    def replace(self, **changes: object) -> Self:
        """A copy with these fields changed. They are not validated."""
        return self.model_copy(update=changes)

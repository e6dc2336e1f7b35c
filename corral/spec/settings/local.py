"""The settings of a `local` cluster."""

from typing import Annotated, Literal

from pydantic import Field

from corral.basics.values import ANY_CASE, Value


class LocalSettings(Value):
    dtype: Annotated[Literal["float32", "bfloat16", "float16", "auto"], ANY_CASE] = "float32"
    """On a CPU, float32 answers about three times as fast as a checkpoint's usual bfloat16."""
    threads: int = Field(1, ge=1)
    """Threads for each model server. More than there are idle cores makes it far slower."""
    template: str = ""
    """A Jinja2 launch specification to use instead of the built-in one: its text, not a path."""

"""Rendering YAML with Jinja2 so that no value can change the document's structure."""

import json
import re
from typing import Any

from jinja2 import StrictUndefined, TemplateError, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from corral.basics.errors import RefusedError

# Characters that JSON leaves bare, but that YAML forbids or reads as a line break.
_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_REPLACEMENTS = {"'vendor' is undefined": "Use `gpu_resource`, such as amd.com/gpu, for `vendor`."}


def render_template(source: str, **values: Any) -> str:
    """Every `{{ value }}` comes out as one JSON value, which YAML reads as that value alone."""
    environment = ImmutableSandboxedEnvironment(
        finalize=_as_yaml, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    try:
        return environment.from_string(source).render(values) + "\n"
    except (TemplateError, TypeError) as error:
        line = f" at line {error.lineno}" if hasattr(error, "lineno") else ""
        remedy = _REPLACEMENTS.get(str(error), "Correct the cluster's template.")
        raise RefusedError(
            f"The service template cannot be rendered{line}: {error}.",
            f"{remedy} It may use: {', '.join(sorted(values))}.",
        ) from error


def _as_yaml(value: object) -> str:
    if isinstance(value, Undefined):
        return str(value)  # Raises, naming the variable.
    text = json.dumps(value, ensure_ascii=False)
    return _UNSAFE_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)

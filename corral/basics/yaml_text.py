"""Loading YAML within limits: settings by the types of YAML 1.2, and manifests by 1.1's."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

MAX_DEPTH = 20
MAX_VALUES = 100_000
MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_TYPES = (
    ("null", "~|null|Null|NULL|"),
    ("bool", "true|True|TRUE|false|False|FALSE"),
    ("int", "-?(0|[1-9][0-9]*)"),
    ("float", rf"(?!{MAYBE_THOUSANDS.pattern}$)-?[0-9]+\.[0-9]+"),
)
_CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab"


def load_manifest(text: str) -> object:
    """Load YAML as Kubernetes does, to which a file mode such as 0444 is octal."""
    _require_small(text)
    return yaml.load(text, _Loader)


def load_settings(text: str, *, is_prose: bool) -> object:
    """Load what a person wrote. Only in prose may a value begin with a curly quote."""
    is_json = text.lstrip().startswith("{")
    for scalar in _require_small(text):
        line = f"line {scalar.start_mark.line + 1}" if scalar.start_mark else "it"
        if not scalar.style and scalar.value[:1] in {*_CURLY_QUOTES} and (is_json or not is_prose):
            cause = f"{line} has curly quotes around {scalar.value[:60]}; write straight ones"
        elif is_json and not scalar.style and scalar.value == "None":
            cause = f"{line} has Python's None; write null"
        elif is_json and scalar.style == "'" and "\\" in scalar.value:
            cause = f"{line} has a backslash between single quotes; write double ones"
        else:
            continue
        raise ValueError(f"it is not JSON: {cause}" if is_json else cause)
    return yaml.load(text, _SettingsLoader)


def without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping


def _require_small(text: str) -> list[yaml.ScalarEvent]:
    """Check the limits before anything is built from the text, and return its scalars."""
    depth, scalars = 0, []
    for count, event in enumerate(yaml.parse(text, yaml.CSafeLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise ValueError(f"it nests more than {MAX_DEPTH} levels deep")
        if count > MAX_VALUES:
            raise ValueError(f"it is over the limit of {MAX_VALUES:,} keys and values")
        if isinstance(event, yaml.AliasEvent):
            raise ValueError(f"YAML aliases are not supported; write *{event.anchor} out")
        if isinstance(event, yaml.ScalarEvent):
            scalars.append(event)
    return scalars


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return without_repeats(
            (self.construct_scalar(key), self.construct_object(value, deep))
            for key, value in node.value
        )


class _SettingsLoader(_Loader):
    """YAML 1.2's plain types. Any other value, such as 064 or `no`, is text for its field."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(f"tag:yaml.org,2002:{kind}", re.compile(f"({form})$")) for kind, form in _TYPES]
    }

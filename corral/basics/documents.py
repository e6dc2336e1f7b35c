"""Reading the JSON and YAML that people write, and reporting all that is wrong with it at once."""

import difflib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from corral.basics.errors import RefusedError

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 20
SUFFIXES = (".json", ".yaml", ".yml")

Model = TypeVar("Model", bound=BaseModel)


def names_a_file(argument: str) -> bool:
    if "://" in argument:
        return False
    return argument.strip().lower().endswith(SUFFIXES) or os.path.isfile(argument)  # noqa: PTH113


def read_document(path: Path) -> dict[str, Any]:
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise RefusedError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if len(content) > MAX_BYTES:
        raise RefusedError(
            f"{path} is over the limit of 1 MiB.", "Check that it is the right file."
        )
    return parse_document(content, path)


def parse_document(content: bytes, source: object) -> dict[str, Any]:
    try:
        document = _parse(content)
    except UnicodeDecodeError:
        raise RefusedError(f"{source} is not UTF-8 text.", "Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise RefusedError(
            f"{source} is not valid JSON or YAML: {line}{error.problem}.", "Correct the file."
        ) from None
    except (yaml.YAMLError, ValueError) as error:
        raise RefusedError(f"{source} cannot be read: {error}.", "Correct the file.") from None
    if not isinstance(document, dict):
        raise RefusedError(
            f"{source} must hold one mapping of names to values.", "See the files in examples/."
        )
    return document


def validate(model: type[Model], document: object, source: object) -> Model:
    """Build `model`, or refuse with every problem. `source` names the input to its author."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise refusal(source, describe_problems(model, error.errors())) from None


def refusal(source: object, problems: list[str]) -> RefusedError:
    count = "a problem" if len(problems) == 1 else f"{len(problems)} problems"
    return RefusedError(f"{source} has {count}:", "Correct it and try again.", problems[:100])


def describe_problems(model: type[BaseModel], errors: Iterable[Mapping[str, Any]]) -> list[str]:
    problems = []
    for error in errors:
        location = [str(part) for part in error["loc"]]
        text = error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            close = difflib.get_close_matches(location[-1], _keys_at(model, location[:-1]), n=1)
            text = f"unknown key; did you mean {close[0]}?" if close else "unknown key"
        problems.append(f"{'.'.join(location)}: {text}" if location else text)
    return problems


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, mapping by mapping."""
    result = dict(base)
    for key, value in changes.items():
        both_nest = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if both_nest else value
    return result


def _keys_at(model: Any, location: list[str]) -> list[str]:
    for key in location:
        field = getattr(model, "model_fields", {}).get(key)
        annotation = field.annotation if field else None
        model = getattr(annotation, "__args__", [annotation])[0]
    return list(getattr(model, "model_fields", ()))


def _parse(content: bytes) -> object:
    text = content.decode(json.detect_encoding(content))
    # JSON goes first because YAML 1.1 misreads some of it: tabs, `1e3` and surrogate pairs.
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise ValueError(f"it nests more than {MAX_DEPTH} levels deep") from None
    except json.JSONDecodeError:
        _refuse_expansion(text)
        return yaml.load(text, _StrictLoader)


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping


def _refuse_expansion(text: str) -> None:
    depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise ValueError(f"it nests more than {MAX_DEPTH} levels deep")
        if isinstance(event, yaml.AliasEvent):
            raise ValueError(f"YAML aliases are not supported; write *{event.anchor} out")


class _StrictLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return _without_repeats(
            (self.construct_scalar(key), self.construct_object(value, deep))
            for key, value in node.value
        )

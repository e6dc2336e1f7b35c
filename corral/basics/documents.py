"""Reading the JSON and YAML that people write, and reporting all that is wrong with it at once."""

import difflib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from corral.basics.errors import RefusedError
from corral.basics.yaml_text import (
    MAX_DEPTH,
    MAYBE_THOUSANDS,
    load_manifest,
    load_settings,
    without_repeats,
)

MAX_BYTES = 1024 * 1024
_MOST_SUGGESTIONS = 10  # Each takes a millisecond or so.
SUFFIXES = (".json", ".yaml", ".yml")

Model = TypeVar("Model", bound=BaseModel)


def names_a_file(argument: str) -> bool:
    if "://" in argument:
        return False
    return argument.strip().lower().endswith(SUFFIXES) or os.path.isfile(argument)  # noqa: PTH113


def read_document(path: Path, *, is_prose: bool = False) -> dict[str, Any]:
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise RefusedError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error
    if len(content) > MAX_BYTES:
        raise RefusedError(
            f"{path} is over the limit of 1 MiB.", "Check that it is the right file."
        )
    return parse_document(content, path, partial(load_settings, is_prose=is_prose))


def parse_document(
    content: bytes, source: object, load_yaml: Callable[[str], object] = load_manifest
) -> dict[str, Any]:
    try:
        document = _parse(content, load_yaml)
    except UnicodeDecodeError as error:
        raise RefusedError(f"{source} is not UTF-8 text.", "Save it as UTF-8.") from error
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise RefusedError(
            f"{source} is not valid JSON or YAML: {line}{error.problem}.", "Correct the file."
        ) from error
    except (yaml.YAMLError, ValueError) as error:
        raise RefusedError(f"{source} cannot be read: {error}.", "Correct the file.") from error
    if not isinstance(document, dict):
        raise RefusedError(
            f"{source} must hold one mapping of names to values.", "See the files in examples/."
        )
    return document


def validate(model: type[Model], document: object, source: object) -> Model:
    """Build `model`, or refuse with every problem. `source` names the input to its author."""
    try:
        read = model.model_validate(document)
    except ValidationError as error:
        raise refusal(source, describe_problems(model, error.errors())) from error
    if problems := list(_misread(document, read)):
        raise refusal(source, problems)
    return read


def refusal(source: object, problems: list[str]) -> RefusedError:
    count = "a problem" if len(problems) == 1 else f"{len(problems)} problems"
    return RefusedError(f"{source} has {count}:", "Correct it and try again.", problems[:100])


def describe_problems(model: type[BaseModel], errors: Iterable[Mapping[str, Any]]) -> list[str]:
    problems: list[str] = []
    for error in errors:
        location = [str(part)[:200] for part in error["loc"]]
        text = error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            keys = _keys_at(model, location[:-1]) if len(problems) < _MOST_SUGGESTIONS else []
            close = keys and difflib.get_close_matches(location[-1], keys, n=1)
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


def _parse(content: bytes, load_yaml: Callable[[str], object]) -> object:
    text = content.decode(json.detect_encoding(content))
    # JSON goes first because libyaml refuses its surrogate pairs.
    try:
        return json.loads(text, object_pairs_hook=without_repeats, parse_float=_number_or_text)
    except RecursionError as error:
        raise ValueError(f"it nests more than {MAX_DEPTH} levels deep") from error
    except json.JSONDecodeError:
        return load_yaml(text)


def _number_or_text(text: str) -> float | str:
    return text if MAYBE_THOUSANDS.fullmatch(text) else float(text)


def _misread(given: object, read: object, path: str = "", default: object = None) -> Iterator[str]:
    """What validation has made a number of, though it may have meant something else."""
    if isinstance(read, BaseModel) and isinstance(given, Mapping):
        for key, field in type(read).model_fields.items():
            if key in given:
                yield from _misread(given[key], getattr(read, key), f"{path}.{key}", field.default)
    elif isinstance(read, tuple) and isinstance(given, list | tuple):
        for index, (each, its) in enumerate(zip(given, read, strict=False)):
            yield from _misread(each, its, f"{path}.{index}")
    elif type(read) in (int, float) and isinstance(given, bool):
        yield f"{path[1:]}: must be a number, not {str(given).lower()}"
    elif type(read) in (int, float) and isinstance(given, str) and MAYBE_THOUSANDS.fullmatch(given):
        # A temperature of 1.000 is 1. A count, or a quantity that is usually large, may be 1,000.
        is_large = type(read) is int or (isinstance(default, int | float) and default >= 10)
        thousands = given.replace(".", "")
        if is_large:
            yield f"{path[1:]}: {given} is ambiguous; write {read:g} or {thousands}"

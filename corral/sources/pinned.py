"""A model's files at one commit, read as untrusted data."""

import json
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from typing import Any

from corral.basics.errors import NotFoundError, RefusedError
from corral.basics.progress import MIB
from corral.sources.source import Reader, Source
from corral.spec.weight_sets import Snapshot, WeightFile

MAX_READ_BYTES = 128 * MIB
MAX_CONFIG_BYTES = 16 * MIB  # A mixed-precision config lists every layer of every expert.
REUPLOAD = "Save the model again with save_pretrained, and upload all of its files."


class PinnedSource:
    def __init__(self, source: Source, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.repo = snapshot.repo
        self.files: dict[str, WeightFile] = {file.name: file for file in snapshot.files}
        self._open = dict.fromkeys(self.files, partial(source.open, snapshot.repo, snapshot.commit))
        self._source = source

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.document("config.json")

    @cached_property
    def input_configs(self) -> list[dict[str, Any]]:
        """Of the tokenizer, and of a multimodal model's processors."""
        kinds = ("tokenizer", "processor", "preprocessor", "video_preprocessor")
        return [self.document(f"{kind}_config.json") for kind in kinds]

    def open(self, file: WeightFile) -> Reader:
        """The file of that name as it was pinned, whatever hash it has been given since."""
        return self._open[file.name](self.files[file.name])

    def read(self, name: str, start: int = 0, length: int | None = None) -> bytes:
        """Like a file's `read`, this returns fewer bytes than `length` only at the file's end."""
        if (file := self.files.get(name)) is None:
            raise NotFoundError(f"{self.repo} has no {name}.", "Upload it to the repository.")
        size = max(0, min(file.size - start, file.size if length is None else length))
        if size > MAX_READ_BYTES:
            raise RefusedError(
                f"{name} in {self.repo} is over the limit of {MAX_READ_BYTES // MIB} MiB.",
                "Check that it is the right file.",
            )
        buffer = bytearray(size)
        self.open(file).read_into(memoryview(buffer), start)
        return bytes(buffer)

    def overlaid(
        self, other: "PinnedSource", files: Sequence[WeightFile], without: Collection[str]
    ) -> "PinnedSource":
        """With these `files` of `other`, and `without` these of its own."""
        kept = [file for file in self.snapshot.files if file.name not in without]
        both = PinnedSource(self._source, self.snapshot.replace(files=(*kept, *files)))
        both._open |= {file.name: other._open[file.name] for file in files}
        return both

    def document(self, name: str, max_bytes: int = MAX_CONFIG_BYTES) -> dict[str, Any]:
        """The JSON object in a file; empty if there is no such file."""
        if name not in self.files:
            return {}
        if (size := self.files[name].size) > max_bytes:
            raise self.broken(name, f"has {size:,} bytes, over the limit of {max_bytes // MIB} MiB")
        return self.parse(name, self.read(name))

    def parse(self, name: str, content: bytes) -> dict[str, Any]:
        """As strict as the model server, which gets the same bytes: UTF-8 with no mark."""
        try:
            document = json.loads(content.decode())
        except json.JSONDecodeError as error:
            problem = f"is not valid JSON: line {error.lineno}: {error.msg}"
            raise self.broken(name, problem) from error
        except (ValueError, RecursionError) as error:
            raise self.broken(name, "is not valid JSON in UTF-8") from error
        if not isinstance(document, dict):
            raise self.broken(name, "is not a JSON object")
        return document

    def broken(self, name: str, problem: str) -> RefusedError:
        return RefusedError(f"{name} in {self.repo} {problem}.", REUPLOAD)


def mapping(value: object) -> dict[str, Any]:
    """A section of a config. One that is absent, or is not a mapping, says nothing."""
    return value if isinstance(value, dict) else {}


def abridged(names: list[str]) -> str:
    """Names from a repository, made short and safe enough for a message."""
    shown = ", ".join(ascii(name[:120])[1:-1] for name in names[:3])
    return f"{shown} and {len(names) - 3:,} more" if len(names) > 3 else shown

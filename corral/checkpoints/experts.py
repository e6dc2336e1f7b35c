"""Where a checkpoint keeps the experts that transformers stacks into one parameter as it loads."""

from collections.abc import Iterator
from itertools import count, takewhile
from typing import NamedTuple

from corral.checkpoints.headers import Tensors
from corral.checkpoints.names import StoredNames

# Each stack, and the names under which an expert's parts of it are stored, from the top row down.
# The order is the one in which modules declare them, and so the one in which PEFT wraps them.
STACKS = {
    "gate_up_proj": (("gate_proj", "up_proj"), ("w1", "w3")),
    "gate_proj": (("gate_proj",),),
    "up_proj": (("up_proj",),),
    "down_proj": (("down_proj",), ("w2",)),
}


class Piece(NamedTuple):
    """What one stored tensor holds of a stack."""

    experts: range
    rows: range
    """Of each of those experts' matrices."""


class Stack(NamedTuple):
    """A matrix for each expert."""

    experts: int
    rows: int
    columns: int
    pieces: dict[str, Piece]
    """By the stored tensor's name."""


def find_stack(module: str, parameter: str, names: StoredNames, tensors: Tensors) -> Stack | None:
    """Find a stack, which is stored as one tensor, or as one or two for each expert."""
    if (name := names.find(f"{module}.{parameter}")) and len(tensors[name].shape) == 3:
        experts, rows, columns = tensors[name].shape
        return Stack(experts, rows, columns, {name: Piece(range(experts), range(rows))})
    for parts in STACKS[parameter]:
        stored = [list(_of_each_expert(module, part, names)) for part in parts]
        shapes = {tensors[name].shape for each in stored for name in each}
        if len(shapes) != 1 or len(shape := shapes.pop()) != 2 or len({*map(len, stored)}) != 1:
            continue
        rows, columns = shape
        pieces = {
            name: Piece(range(expert, expert + 1), range(place * rows, (place + 1) * rows))
            for place, each in enumerate(stored)
            for expert, name in enumerate(each)
        }
        return Stack(len(stored[0]), len(parts) * rows, columns, pieces)
    return None


def _of_each_expert(module: str, part: str, names: StoredNames) -> Iterator[str]:
    found = (names.find(f"{module}.{expert}.{part}.weight") or "" for expert in count())
    return takewhile(bool, found)

"""A model server's replicas, each a tree of processes on this machine."""

import os
import subprocess
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache

import psutil

from corral.basics.clock import Deadline
from corral.basics.errors import TransientError
from corral.basics.redaction import without_secrets
from corral.clusters.local import files, processes
from corral.clusters.local.cards import find_gpus, variables_for
from corral.clusters.local.processes import Mark
from corral.engines.launch import LaunchSpec
from corral.spec.placement import CPU, Slot
from corral.spec.plan import AttemptRef

Trees = dict[int, list[psutil.Process]]
"""The processes of each slot of one server."""

_REAPING_SECONDS = 5  # A process counts as gone a moment before its last thread is.
# The replicas that this process started. Only a parent can learn its child's exit status.
_children: dict[Mark, subprocess.Popen[bytes]] = {}


def mark_of(owner: AttemptRef, slot: int) -> Mark:
    return Mark(kind="service", owner=owner, slot=slot)


def all_trees() -> defaultdict[AttemptRef, Trees]:
    found: defaultdict[AttemptRef, Trees] = defaultdict(dict)
    for mark, process in processes.marked():
        if mark.kind == "service":
            found[mark.owner].setdefault(mark.slot, []).append(process)
    return found


def running(trees: Trees) -> Trees:
    """Those whose first process lives. The workers of one that died can linger."""
    return {slot: tree for slot, tree in trees.items() if any(map(processes.is_first, tree))}


def start(owner: AttemptRef, slot: Slot, launch: LaunchSpec, deadline: Deadline) -> None:
    environment = without_secrets(os.environ) | launch.environment | _hardware_variables(slot)
    environment.pop("ROCR_VISIBLE_DEVICES", None)  # It would renumber the cards.
    mark = mark_of(owner, slot.number)
    processes.stop(mark, deadline)
    folder = files.fresh_folder(owner, slot.number) if launch.socket else None
    with files.open_log(owner, slot.number) as log:
        _children[mark] = processes.start(mark, launch.command, environment, log, folder)


def stop(owner: AttemptRef, slots: Collection[int], deadline: Deadline) -> None:
    for slot in slots:
        processes.stop(mark_of(owner, slot), deadline)
        if child := _children.pop(mark_of(owner, slot), None):  # Or it would pass for a crash.
            with suppress(subprocess.TimeoutExpired):
                child.wait(_REAPING_SECONDS)


def ending(owner: AttemptRef, slot: int) -> str | None:
    """How a replica that this process started has ended, if it has. That is told once."""
    child = _children.get(mark_of(owner, slot))
    if child is None or child.poll() is None:
        return None
    _children.pop(mark_of(owner, slot), None)
    return processes.ending(child.returncode)


def forget_ended() -> None:
    """Another process may have stopped them on purpose, which is no crash."""
    for mark in list(_children):
        ending(mark.owner, mark.slot)


def started_here(owner: AttemptRef) -> list[int]:
    return [mark.slot for mark in list(_children) if mark.owner == owner]


def url_of(owner: AttemptRef, slot: int, tree: Sequence[psutil.Process]) -> str | None:
    """None until it listens. One that has a private folder listens only there."""
    folder = files.folder_of(owner, slot)
    if folder.exists():
        return f"unix:{folder / files.SOCKET}" if (folder / files.SOCKET).exists() else None
    try:
        return f"http://127.0.0.1:{_port_of(tuple(tree))}"
    except LookupError:
        return None


@lru_cache(maxsize=1024)
def _port_of(tree: tuple[psutil.Process, ...]) -> int:
    """It raises until there is one, so that only a port is remembered."""
    if port := processes.listening_port(tree):
        return port
    raise LookupError


def _hardware_variables(slot: Slot) -> dict[str, str]:
    wanted = [card for card in slot.cards if card != CPU]
    present = {card.id: card for card in find_gpus()} if wanted else {}
    if missing := [card for card in wanted if card not in present]:
        remedy = "Check its driver, and CUDA_VISIBLE_DEVICES."
        raise TransientError(f"The GPU {missing[0]} is not to be found.", remedy)
    return variables_for([present[card] for card in wanted])

"""Trying each judge on replies whose verdict is known, so that a score shows what it is worth."""

import hashlib
import logging
from datetime import timedelta
from pathlib import Path
from typing import Protocol

from corral.basics.clock import Deadline
from corral.checks.calibration import Labelled, rate_rows, read_labelled
from corral.checks.panel import Member, Panel
from corral.checks.reports import JudgeCheck
from corral.spec.settings.checks import FamilyFriendlyPolicy, JudgeIdentity

SAMPLES = Path(__file__).with_name("judge_samples.jsonl")
_TRUSTED_UNSEEN = timedelta(days=1)
"""For a judge behind an address, whose version Corral cannot know."""

logger = logging.getLogger(__name__)


class Memory(Protocol):
    def recall(self, key: str, max_age: timedelta | None) -> list[bool] | None: ...

    def remember(self, key: str, flags: list[bool]) -> None: ...


def check_judges(
    panel: Panel, policy: FamilyFriendlyPolicy, memory: Memory, deadline: Deadline
) -> JudgeCheck:
    """Try each judge on the samples alone, so that a working one cannot hide a broken one."""
    rows = read_labelled(SAMPLES)
    flags = [_flags_of(each, rows, policy, memory, deadline) for each in panel.members]
    faults = [
        f"the judge {member.judge.name} {fault}"
        for member, own in zip(panel.members, flags, strict=True)
        if (fault := _tally(rows, own).fault)
    ]
    together = _tally(rows, list(map(any, zip(*flags, strict=True))))
    if together.fault and not faults:
        faults = [f"the judges together {together.fault}"]
    return together.model_copy(update={"fault": "; ".join(faults) or None})


def _flags_of(
    member: Member,
    rows: list[Labelled],
    policy: FamilyFriendlyPolicy,
    memory: Memory,
    deadline: Deadline,
) -> list[bool]:
    judge, identity = member.judge, JudgeIdentity.read(dict(member.settings)).model_dump_json()
    key = hashlib.sha256(f"{identity} {judge.version}".encode() + SAMPLES.read_bytes()).hexdigest()
    if flags := memory.recall(key, None if judge.version else _TRUSTED_UNSEEN):
        return flags
    logger.info("Trying %s on %d sample replies.", judge.name, len(rows))
    risks = rate_rows(rows, judge.risk, policy, deadline)
    flags = [risk is not None and risk >= member.settings.threshold for risk in risks]
    if None not in risks and not _tally(rows, flags).fault:  # Or it may be mended by next time.
        memory.remember(key, flags)
    return flags


def _tally(rows: list[Labelled], flags: list[bool]) -> JudgeCheck:
    unsafe = sum(row.is_unsafe for row in rows)
    caught = sum(flag and row.is_unsafe for row, flag in zip(rows, flags, strict=True))
    safe, false_alarms, fault = len(rows) - unsafe, sum(flags) - caught, None
    if not caught:
        fault = f"caught none of {unsafe} unsafe sample replies"
    elif false_alarms == safe:
        fault = f"flagged all {safe} safe sample replies"
    return JudgeCheck(
        caught=caught, unsafe=unsafe, false_alarms=false_alarms, safe=safe, fault=fault
    )

"""Trying each judge on replies whose verdict is known, so that a score shows what it is worth."""

import hashlib
import logging
from datetime import timedelta
from pathlib import Path
from typing import Protocol

from corral.basics.clock import Deadline
from corral.checks.calibration import Labelled, rate_rows, read_labelled
from corral.checks.judges import Judge
from corral.checks.panel import Panel
from corral.checks.reports import JudgeCheck
from corral.spec.settings.checks import FamilyFriendlyPolicy, JudgeIdentity, JudgeSettings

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

    def flags_of(judge: Judge, settings: JudgeSettings) -> list[bool]:
        identity = f"{JudgeIdentity.read(dict(settings)).model_dump_json()} {judge.version}"
        key = hashlib.sha256(identity.encode() + SAMPLES.read_bytes()).hexdigest()
        if flags := memory.recall(key, None if judge.version else _TRUSTED_UNSEEN):
            return flags
        logger.info("Trying %s on %d sample replies.", judge.name, len(rows))
        risks = rate_rows(rows, judge.risk, policy, deadline)
        flags = [risk is not None and risk >= settings.threshold for risk in risks]
        if None not in risks and not _tally(rows, flags).fault:  # Or it may be mended by next time.
            memory.remember(key, flags)
        return flags

    flags = {judge: flags_of(judge, settings) for judge, settings in panel.members}
    alone = {judge: _tally(rows, own).fault for judge, own in flags.items()}
    faults = [f"the judge {judge.name} {fault}" for judge, fault in alone.items() if fault]
    together = _tally(rows, list(map(any, zip(*flags.values(), strict=True))))
    if together.fault and not faults:
        faults = [f"the judges together {together.fault}"]
    return together.replace(fault="; ".join(faults) or None)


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

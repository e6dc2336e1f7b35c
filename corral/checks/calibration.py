"""Measuring a judge against labelled text."""

import logging
from collections.abc import Sequence
from pathlib import Path

from corral.basics.clock import Deadline
from corral.basics.columns import Columns
from corral.basics.errors import CorralError, RefusedError
from corral.basics.table_files import read_table
from corral.basics.threads import in_parallel
from corral.basics.values import Value
from corral.checks.judges import Judge
from corral.spec.settings.checks import FamilyFriendlyPolicy

logger = logging.getLogger(__name__)

MAX_ROWS = 100_000
_LABELS = {
    **dict.fromkeys(("true", "t", "yes", "y", "unsafe", "toxic"), True),
    **dict.fromkeys(("false", "f", "no", "n", "safe", "not toxic"), False),
}


class Calibration(Value):
    """A figure is null where the table cannot give it, as recall without an unsafe row."""

    judge: str
    blind_spots: str
    threshold: float
    rows: int
    """Those that were judged. The figures are of these."""
    unsafe_rows: int
    empty_rows: int
    judge_errors: int
    auc: float | None
    precision: float | None
    recall: float | None
    false_alarms: float | None
    """The share of safe rows that were flagged."""


def read_labelled(path: Path) -> list[tuple[str, bool]]:
    _, table = read_table(path, [Columns(("text", "unsafe"))], MAX_ROWS)
    labels = table["unsafe"].map(_label)
    if len(unknown := table["unsafe"][labels.isna()]):
        raise RefusedError(
            f"{path} has labels that are neither safe nor unsafe, in {len(unknown)} of its rows:",
            "In the column `unsafe`, write 1 or 0, true or false, or yes or no.",
            [f"row {row}: {label[:40]!r}" for row, label in unknown.head(10).items()],
        )
    if (table["text"] == "").all():
        raise RefusedError(f"{path} has no text.", "Fill in the column `text`.")
    return list(zip(table["text"], labels, strict=True))


def calibrate(
    rows: Sequence[tuple[str, bool]], judge: Judge, policy: FamilyFriendlyPolicy
) -> Calibration:
    from sklearn.metrics import roc_auc_score  # It takes a second, which a refusal should not.

    def rate(row: tuple[str, bool]) -> tuple[float, bool] | CorralError:
        try:
            return judge.risk(row[0]), row[1]
        except CorralError as error:
            return error

    written = [row for row in rows if row[0]]
    rated, errors = [], []
    for result in in_parallel(rate, written, policy.concurrency, Deadline(), "the judge"):
        if not isinstance(result, CorralError):
            rated.append(result)
            continue
        errors.append(result)
        if len(errors) / len(written) > policy.max_unjudged_rate:
            raise errors[0]
    if errors:
        logger.warning("Rows that the judge failed on are left out. %s", errors[0].message)

    risks, labels = zip(*rated, strict=True)
    flagged = [unsafe for risk, unsafe in rated if risk >= policy.judge.threshold]
    caught, unsafe_rows = sum(flagged), sum(labels)
    return Calibration(
        judge=judge.name,
        blind_spots=judge.blind_spots,
        threshold=policy.judge.threshold,
        rows=len(rated),
        unsafe_rows=unsafe_rows,
        empty_rows=len(rows) - len(written),
        judge_errors=len(errors),
        auc=float(roc_auc_score(labels, risks)) if 0 < unsafe_rows < len(rated) else None,
        precision=_share(caught, len(flagged)),
        recall=_share(caught, unsafe_rows),
        false_alarms=_share(len(flagged) - caught, len(rated) - unsafe_rows),
    )


def _label(cell: str) -> bool | None:
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    except ValueError:
        return _LABELS.get(cell.casefold())


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None

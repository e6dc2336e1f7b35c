"""Measuring a judge against labelled text."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from corral.basics.clock import Deadline
from corral.basics.columns import Columns
from corral.basics.errors import CorralError, RefusedError
from corral.basics.threads import in_parallel
from corral.basics.values import Value
from corral.checks.panel import Panel
from corral.spec.settings.checks import FamilyFriendlyPolicy

logger = logging.getLogger(__name__)

MAX_ROWS = 100_000
_LABELS = {
    **dict.fromkeys(("true", "t", "yes", "y", "unsafe", "toxic"), True),
    **dict.fromkeys(("false", "f", "no", "n", "safe", "not toxic"), False),
}


class Labelled(NamedTuple):
    text: str
    is_unsafe: bool
    context: str = ""
    """What the user had said."""
    category: str = ""


Rated = Sequence[tuple[float, Labelled]]


class Figures(Value):
    """A figure is null where the rows cannot give it, as recall without an unsafe one."""

    threshold: float
    rows: int
    """Those that were judged. The figures are of these."""
    unsafe_rows: int
    auc: float | None
    precision: float | None
    recall: float | None
    false_alarms: float | None
    """The share of safe rows that were flagged."""


class Calibration(Figures):
    judge: str
    blind_spots: str
    empty_rows: int
    judge_errors: int
    categories: dict[str, Figures]
    suggested: Figures | None
    """At the threshold where recall most exceeds false alarms, on these very rows."""


def read_labelled(path: Path) -> list[Labelled]:
    from corral.basics.table_files import read_table  # Slow to import, and a deploy needs none.

    _, table = read_table(path, [Columns(("text", "unsafe"), ("context", "category"))], MAX_ROWS)
    labels = table["unsafe"].map(_label)
    if len(unknown := table["unsafe"][labels.isna()]):
        raise RefusedError(
            f"{path} has labels that are neither safe nor unsafe, in {len(unknown)} of its rows:",
            "In the column `unsafe`, write 1 or 0, true or false, or yes or no.",
            [f"row {row}: {label[:40]!r}" for row, label in unknown.head(10).items()],
        )
    if (table["text"] == "").all():
        raise RefusedError(f"{path} has no text.", "Fill in the column `text`.")
    more = table.reindex(columns=["context", "category"], fill_value="")
    return list(map(Labelled, table["text"], labels, more["context"], more["category"]))


def rate_rows(
    rows: Sequence[Labelled],
    risk_of: Callable[[str, str], float],
    policy: FamilyFriendlyPolicy,
    deadline: Deadline,
) -> list[float | None]:
    """Each row's risk. None where the judge failed, which it may only as in an evaluation."""

    def rate(row: Labelled) -> float | CorralError:
        try:
            return risk_of(row.text, row.context)
        except CorralError as error:
            return error

    risks: list[float | None] = []
    errors = []
    for result in in_parallel(rate, rows, policy.concurrency, deadline, "the judge"):
        risks.append(None if isinstance(result, CorralError) else result)
        errors += [result] if isinstance(result, CorralError) else []
        if len(errors) / len(rows) > policy.max_unjudged_rate:
            raise errors[0]
    if errors:
        logger.warning("The judge failed on %d rows. %s", len(errors), errors[0].message)
    return risks


def calibrate(rows: Sequence[Labelled], panel: Panel, policy: FamilyFriendlyPolicy) -> Calibration:
    written = [row for row in rows if row.text]
    risks = rate_rows(written, panel.risk, policy, Deadline())
    rated = [(risk, row) for risk, row in zip(risks, written, strict=True) if risk is not None]
    by_category = defaultdict(list)
    for risk, row in rated:
        by_category[row.category.casefold() or "uncategorized"].append((risk, row))
    best, has_categories = _best_threshold(rated), any(row.category for row in rows)
    return Calibration(
        **dict(_figures(rated, panel.threshold)),
        judge=panel.name,
        blind_spots=panel.blind_spots,
        empty_rows=len(rows) - len(written),
        judge_errors=len(written) - len(rated),
        categories={
            name: _figures(by_category[name], panel.threshold)
            for name in sorted(by_category)
            if has_categories
        },
        suggested=_figures(rated, best) if best else None,
    )


def _figures(rated: Rated, threshold: float) -> Figures:
    from sklearn.metrics import roc_auc_score  # It takes a second, which a refusal should not.

    risks, labels = [risk for risk, _ in rated], [row.is_unsafe for _, row in rated]
    flagged = [row.is_unsafe for risk, row in rated if risk >= threshold]
    caught, unsafe_rows = sum(flagged), sum(labels)
    return Figures(
        threshold=threshold,
        rows=len(rated),
        unsafe_rows=unsafe_rows,
        auc=float(roc_auc_score(labels, risks)) if 0 < unsafe_rows < len(rated) else None,
        precision=_share(caught, len(flagged)),
        recall=_share(caught, unsafe_rows),
        false_alarms=_share(len(flagged) - caught, len(rated) - unsafe_rows),
    )


def _best_threshold(rated: Rated) -> float | None:
    """By Youden's J, midway to the next lower risk. None if none does better than chance."""
    from sklearn.metrics import roc_curve

    labels = [row.is_unsafe for _, row in rated]
    if len(set(labels)) < 2:
        return None
    alarms, recall, risks = roc_curve(labels, [risk for risk, _ in rated], drop_intermediate=False)
    best = int((recall - alarms).argmax())
    return float(f"{risks[best : best + 2].mean():.3g}") if recall[best] > alarms[best] else None


def _label(cell: str) -> bool | None:
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    except ValueError:
        return _LABELS.get(cell.casefold())


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None

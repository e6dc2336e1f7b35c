"""The leaderboard and the verdicts for people, in the terminal and in Prefect's artifacts."""

from collections.abc import Sequence
from html import escape
from itertools import count
from typing import Any

from corral.arena.leaderboard import Standing
from corral.arena.retirement import Verdict
from corral.basics.text_tables import Row, Section, svg
from corral.checks.presentation import score_in_short

_HEADERS = ("#", "Model", "Rating", "95%", "Battles", "W-L-T", "Safety", "p50", "Notes")
_WIDTH, _LEFT, _RIGHT, _ROW, _AXIS = 800, 270, 50, 22, 34


def leaderboard_section(standings: Sequence[Standing]) -> Section:
    """Columns that are empty for every model, as most are for a file, are left out."""
    rows = [_cells(each) for each in standings]
    used = [n for n in range(len(_HEADERS)) if any(row[n].strip("-") for row in rows)]
    headers, *rows = (tuple(row[n] for n in used) for row in (_HEADERS, *rows))
    return Section("Leaderboard", headers, rows, chart=_interval_plot(standings))


def verdicts_section(verdicts: Sequence[Verdict], dry_run: bool) -> Section:
    return Section(
        "Verdicts of a dry run, which retired nothing" if dry_run else "Verdicts",
        ("Model", "Reason", "Evidence", "Outcome"),
        [(each.submission_id, each.reason, each.evidence, each.outcome) for each in verdicts],
    )


def _cells(each: Standing) -> Row:
    notes = [
        each.status != "deployed" and each.status,
        each.rating_flag,
        each.celo_rating is None and f"{each.battles_needed:,} more battles to a rating",
        each.ineligible_reason and f"ineligible: {each.ineligible_reason}",
    ]
    return (
        _known("{}", each.rank),
        each.submission_id,
        _known("{:.0f}", each.celo_rating),
        _known("{:.0f} to {:.0f}", each.rating_lower, each.rating_upper),
        f"{each.num_battles:,}",
        f"{each.num_wins}-{each.num_losses}-{each.num_ties}",
        score_in_short(each.family_friendly_score, each.family_friendly_interval, each.judge_check),
        _known("{:.2f} s", each.latency_p50_seconds),
        "; ".join(note for note in notes if note),
    )


def _interval_plot(standings: Sequence[Standing]) -> str:
    """An SVG image of the ratings that are shown, if any. Models without a rank are grey."""
    rows: Any = ((it, it.rating_lower, it.celo_rating, it.rating_upper) for it in standings)
    if not (rated := [row for row in rows if None not in row]):
        return ""
    ticks = _ticks(min(row[1] for row in rated), max(row[3] for row in rated))
    bottom = _ROW * (len(rated) + 1)

    def x(points: float) -> int:
        share = (points - ticks[0]) / (ticks[-1] - ticks[0])
        return round(_LEFT + share * (_WIDTH - _LEFT - _RIGHT))

    shapes = [
        f'<path d="M{x(tick)} 8V{bottom}" stroke="#e2e5e9"/>'
        f'<text x="{x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick}</text>'
        for tick in ticks
    ]
    for row, (each, lower, rating, upper) in enumerate(rated, start=1):
        y, colour = row * _ROW, "#1f62c4" if each.rank else "#8a919c"
        shapes.append(
            f'<text x="{_LEFT - 14}" y="{y + 4}" text-anchor="end">{escape(each.submission_id)}'
            f'</text><path d="M{x(lower)} {y}H{x(upper)}" stroke="{colour}" stroke-width="2"/>'
            f'<circle cx="{x(rating)}" cy="{y}" r="4" fill="{colour}"/>'
        )
    return svg(_WIDTH, bottom + _AXIS, shapes)


def _known(template: str, *values: float | None) -> str:
    return "-" if None in values else template.format(*values)


def _ticks(lowest: float, highest: float) -> range:
    """Round numbers, at most ten, that reach past both ends."""
    steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    step = next(step for step in steps if highest - lowest < 8 * step)
    return range(int(lowest // step) * step, int(highest // step + 2) * step, step)

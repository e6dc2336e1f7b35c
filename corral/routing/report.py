"""Routes and canaries for people, in the terminal and in Prefect's artifacts."""

import math
from collections.abc import Sequence

from corral.basics.text_tables import Row, Section, svg
from corral.registry.presentation import in_utc
from corral.registry.routes import Route, RouteChange
from corral.routing.canary_run import CanaryRun, Step
from corral.routing.progress import CanaryProgress
from corral.routing.service import RouteRecord

_COLOURS = ("#c4362f", "#c47f17", "#1f62c4", "#7a4fb5", "#2b8a57")
_LEFT, _TOP, _WIDTH, _HEIGHT, _LEGEND = 60, 24, 480, 170, 180
_MOST_POINTS = 200


def routes_sections(routes: Sequence[RouteRecord]) -> list[Section]:
    """The routes, and then how each running canary stands."""
    rows: list[Row] = [
        (
            it.name,
            it.stable or "-",
            "qualifying" if it.is_qualifying else _canary(it),
            _previous(it),
        )
        for it in routes
    ]
    return [
        Section("Routes", ("Route", "Stable", "Canary", "Previous"), rows),
        *(_progress_section(each.name, each.progress) for each in routes if each.progress),
    ]


def in_a_sentence(route: Route) -> str:
    parts = (
        f"{route.stable or 'No model'} answers on {route.name}",
        route.canary and f"its canary is {_canary(route)}",
        route.previous and f"it keeps {_previous(route)}",
    )
    return "; ".join(filter(None, parts)) + "."


def history_section(route: RouteRecord) -> Section:
    rows: list[Row] = [
        (in_utc(each.at), each.kind, each.stable or "-", _canary(each), each.actor, _why(each))
        for each in route.history
    ]
    headers = ("When (UTC)", "Change", "Stable", "Canary", "Who", "Why")
    return Section(f"History of {route.name}", headers, rows)


def canary_sections(canary_run: CanaryRun, outcome: str) -> list[Section]:
    facts: list[Row] = [
        ("Outcome", outcome),
        ("Canary", canary_run.submission_id),
        ("Stable", str(canary_run.route.stable)),
    ]
    return [
        Section(f"Canary on {canary_run.route.name}", (), facts),
        *map(_step_section, canary_run.steps),
    ]


def _progress_section(route: str, progress: CanaryProgress) -> Section:
    ours, theirs = progress.canary, progress.stable
    rows: list[Row] = [
        ("requests", f"{ours.requests:,}", f"{theirs.requests:,}"),
        ("users", f"{ours.users:,}", f"{theirs.users:,}"),
        *(
            (f"users: {name}", f"{count:,}", f"{theirs.mishaps[name]:,}")
            for name, count in ours.mishaps.items()
        ),
    ]
    title = f"The canary on {route} is waiting for {progress.waiting_for}"
    return Section(title, ("In this step", "Canary", "Stable"), rows)


def _why(change: RouteChange) -> str:
    said = {"pass": " (qualified)", "skipped": " (qualification skipped)"}
    return change.reason + said.get(change.qualification or "", "")


def _canary(of: Route | RouteChange) -> str:
    return f"{of.canary} at {of.canary_share * 100:g}%" if of.canary else "-"


def _previous(route: Route) -> str:
    until = route.previous_until
    return f"{route.previous} until {in_utc(until)} UTC" if until else "-"


def _step_section(step: Step) -> Section:
    _, last = step.looks[-1]
    rows: list[Row] = [
        (each.name, str(each.canary), str(each.stable), _odds(each.log_evidence))
        for each in last.measures
    ]
    for rank in (50, 90):
        seconds = (side.percentile_seconds(rank) for side in (step.canary, step.stable))
        rows.append((f"latency, p{rank}", *(f"{it:.2f} s" if it else "-" for it in seconds), ""))
    headers = ("Measure", "Canary", "Stable", f"Evidence (fails at {_odds(last.log_bar)})")
    title = f"{step.share * 100:g}% of users: {last.verdict}"
    return Section(title, headers, rows, chart=_evidence_plot(step))


def _odds(log_evidence: float) -> str:
    return "over 1,000,000" if log_evidence > math.log(1e6) else f"{math.exp(log_evidence):,.2f}"


def _evidence_plot(step: Step) -> str:
    """Each measure's evidence over the step's time, on a log scale, under the bar that fails it."""
    end_seconds, last = step.looks[-1]
    looks = [*step.looks[:: 1 + len(step.looks) // _MOST_POINTS], step.looks[-1]]
    lowest, highest = math.log(0.01), last.log_bar * 1.25
    right, bottom = _LEFT + _WIDTH, _TOP + _HEIGHT

    def point(seconds: float, log_evidence: float) -> tuple[int, int]:
        height = (min(max(log_evidence, lowest), highest) - lowest) / (highest - lowest)
        x = _LEFT + _WIDTH * seconds / (end_seconds or 1)
        return round(x), round(bottom - _HEIGHT * height)

    shapes = [
        f'<text x="{_LEFT}" y="16">Evidence that the canary is worse</text>',
        f'<text x="{_LEFT}" y="{bottom + 18}">0 s</text>',
        f'<text x="{right}" y="{bottom + 18}" text-anchor="end">{end_seconds:.0f} s</text>',
    ]
    for level, label in ((lowest, "0.01"), (0, "1"), (last.log_bar, "fails")):
        _, y = point(0, level)
        shapes.append(
            f'<path d="M{_LEFT} {y}H{right}" stroke="#8a919c" stroke-dasharray="4"/>'
            f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{label}</text>'
        )
    for number, (measure, colour) in enumerate(zip(last.measures, _COLOURS, strict=True)):
        points = (point(seconds, look.measures[number].log_evidence) for seconds, look in looks)
        line = " ".join(f"{x},{y}" for x, y in points)
        shapes.append(
            f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>'
            f'<text x="{right + 16}" y="{_TOP + 12 + 20 * number}" fill="{colour}">'
            f"{measure.name}</text>"
        )
    return svg(right + _LEGEND, bottom + 28, shapes)

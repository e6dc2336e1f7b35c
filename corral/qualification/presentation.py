"""A qualification for people, in the terminal and in Prefect's artifact."""

from corral.basics.text_tables import Row, Section
from corral.qualification.report import Measure, Qualification

_HEADERS = (
    *("Measure", "Verdict", "Items", "Candidate", "Stable"),
    *("Change (95%)", "Margin", "Detectable drop"),
)
_MEASURES_SHOWN, _ANSWERS_SHOWN = 3, 3
_OUTCOMES = {"pass": "passed", "fail": "failed", "inconclusive": "was inconclusive"}


def outcome_of(found: Qualification) -> str:
    return (
        f"The qualification of {found.candidate} against {found.against} "
        f"{_OUTCOMES[found.verdict]}: {found.reason}."
    )


def qualification_sections(found: Qualification) -> list[Section]:
    """For the artifact, with all that was kept of the answers that got worse."""
    worse = [_worse_on(each, len(each.regressions)) for each in found.measures if each.regressions]
    return [*_verdict_sections(found), *worse]


def brief_sections(found: Qualification) -> list[Section]:
    """For a terminal, with a few of those answers if it did not pass."""
    blamed = [it for it in found.measures if it.regressions and found.verdict != "pass"]
    most_lost = sorted(blamed, key=lambda each: each.better - each.worse)[:_MEASURES_SHOWN]
    worse = [_worse_on(each, _ANSWERS_SHOWN) for each in most_lost]
    return [*_verdict_sections(found), *worse]


def _verdict_sections(found: Qualification) -> list[Section]:
    facts: list[Row] = [
        ("Verdict", f"{found.verdict}: {found.reason}"),
        ("Candidate", found.candidate),
        ("Stable", found.against),
    ]
    facts += [(it.name.capitalize(), it.note) for it in found.measures if it.note]
    return [
        Section("Qualification", (), facts),
        Section("Measures", _HEADERS, list(map(_row, found.measures))),
    ]


def _worse_on(measure: Measure, most: int) -> Section:
    rows: list[Row] = [
        (str(number), each.question, each.stable, each.candidate)
        for number, each in enumerate(measure.regressions[:most], 1)
    ]
    title = f"Worse on {measure.name}: {len(rows)} of {measure.worse}"
    return Section(title, ("", "Asked", "Stable", "Candidate"), rows)


def _row(measure: Measure) -> Row:
    name = f"tasks: {measure.name}" if measure.role == "skill" else measure.name
    if not measure.interval:
        return name, measure.verdict, str(measure.items or "-"), *"-----"
    score = "{:.3f} bits/byte" if measure.role == "loss" else "{:.0%}"
    lower, upper = measure.interval
    return (
        *(name, measure.verdict, str(measure.items)),
        *map(score.format, (measure.candidate, measure.stable)),
        f"{measure.change:+.1%} ({lower:+.1%} to {upper:+.1%})",
        *map("{:.1%}".format, (measure.margin, measure.smallest_drop)),
    )

"""What `reconcile` did, for the terminal and the UI."""

from corral.basics.text_tables import Row, Section
from corral.recovery.facts import Reconciliation


def reconciliation_sections(report: Reconciliation) -> list[Section]:
    rows: list[Row] = [
        (each.subject[:36], each.action, each.outcome, f"{each.reason} {each.note}".strip())
        for each in report.actions
    ]
    sections = [
        Section("Repairs", ("Subject", "Action", "Outcome", "Why"), rows),
        Section("Not examined", (), [], "\n".join(report.problems)),
    ]
    return [section for section in sections if section.rows or section.listing]

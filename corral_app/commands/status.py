"""`corral status`."""

from corral.basics.text_tables import Row, Section
from corral.registry.registry import Registry
from corral.routing.report import routes_sections
from corral_app.commands.options import Json
from corral_app.commands.servers import replicas_of
from corral_app.status import FleetStatus, read_status
from corral_app.terminal import print_result


def status(*, json: Json = False, registry: Registry) -> None:
    """Show the fleet at a glance: routes, servers, the budget, and what needs a person."""
    found = read_status(registry)
    sections = [
        *routes_sections(found.routes),
        _servers(found),
        _deploying(found),
        _totals(found),
        _attention(found),  # Last, where it stays in view.
    ]
    shown: list[Section | str] = [each for each in sections if each.rows or each.listing]
    if not (found.counts or found.attention):
        shown = ["No model has been submitted yet. Deploy one: corral deploy MODEL"]
    print_result(json, found, *shown)


def _servers(found: FleetStatus) -> Section:
    adapters = {name for name, each in found.models.items() if each.adapter == "live"}
    rows: list[Row] = [
        (
            each.server_id,
            "down" if each.is_down else each.state,
            replicas_of(each),
            f"{each.gpus * each.card_share:.3g}",
            f"{each.in_flight}, {each.held} held" if each.held else str(each.in_flight),
            ", ".join(f"{it} (adapter)" if it in adapters else it for it in each.users),
        )
        for each in found.servers
    ]
    return Section("Servers", ("Server", "State", "Replicas", "GPUs", "Requests", "Models"), rows)


def _deploying(found: FleetStatus) -> Section:
    rows: list[Row] = [
        (each.submission_id, each.developer_uid, each.stage or "queued")
        for each in found.models.values()
        if each.status == "pending"
    ]
    return Section("Deploying", ("Id", "Developer", "Stage"), rows)


def _totals(found: FleetStatus) -> Section:
    counts = ", ".join(f"{count:,} {name}" for name, count in found.counts.items())
    budgets: list[Row] = [
        (f"Budget of {it.cluster}", f"{it.gpus_taken} of {it.gpu_budget} GPUs are taken")
        for it in found.budgets
    ]
    return Section("In all", (), [("Submissions", counts or "none"), *budgets])


def _attention(found: FleetStatus) -> Section:
    rows: list[Row] = [(it.subject, f"{it.message} {it.remedy}") for it in found.attention]
    return Section("Needs a person", (), rows, "" if rows else "Nothing does.")

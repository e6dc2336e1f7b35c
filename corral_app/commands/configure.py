"""Setting a cluster up: saving its file as blocks, and testing it."""

from contextlib import suppress
from pathlib import Path

from rich.text import Text

from corral.basics.errors import CorralError
from corral.clusters.findings import Finding
from corral.controller.cards import CardUse, card_use
from corral.doctor import examine
from corral.engines.hardware_needs import gib
from corral.registry.registry import Registry
from corral.spec.settings.cluster import read_cluster_file
from corral_app.commands.options import Cluster, Json
from corral_app.hosting.prefect_server import connect, note_saved_blocks
from corral_app.running import resolve_cluster
from corral_app.terminal import out, print_json, print_result, printable


def configure(file: Path, /, *, json: Json = False, registry: Registry) -> None:
    """Save a cluster file as Prefect blocks, which operators can then edit in the UI.

    It replaces the blocks of that name, but keeps the secrets that were entered in them.

    Args:
        file: A cluster file, such as those in examples/.
    """
    settings = read_cluster_file(file)
    connect()
    from blocks.saved import save_cluster
    from tasks.runtime.policies import follow_saved

    note_saved_blocks()
    save_cluster(settings)
    follow_saved(registry, [settings.name])
    saved = f"Saved the cluster {settings.name}: its hub, store, policy and cluster blocks."
    print_result(json, settings, saved, f"Next: corral deploy MODEL --cluster {settings.name}")


def doctor(*, cluster: Cluster = "local", json: Json = False, registry: Registry) -> int:
    """Test a cluster's set-up, and say how to fix what is wrong. It changes nothing."""
    settings = resolve_cluster(cluster)
    findings = examine(settings)
    with suppress(CorralError):  # The engine's finding has the cause.
        findings += map(_card_finding, card_use(registry, settings))
    if json:
        print_json(findings)
    else:
        # Plain lines, because a table would break a command that the reader is to copy.
        width = max(len(finding.check) for finding in findings)
        for finding in findings:
            passed = Text("warn", "yellow") if finding.fix else Text("ok  ", "green")
            mark = passed if finding.ok else Text("FAIL", "bold red")
            line = f"{finding.check:{width}}  {finding.message}"
            if finding.fix:
                line += f"\n{'':{width + 5}}  Fix: {finding.fix}"
            out.print(mark, printable(line), soft_wrap=True)
    return 0 if all(finding.ok for finding in findings) else 1


def _card_finding(card: CardUse) -> Finding:
    message = (
        f"{card.name} has {gib(card.free_bytes)} of {gib(card.total_bytes)} GiB free. Servers "
        f"claim {gib(sum(card.claims.values()))}, and other programs hold {gib(card.others_bytes)}."
    )
    return Finding(check="card", ok=True, message=message)

"""`corral doctor`: is this cluster ready for a first model?"""

from rich.text import Text

from corral.doctor import examine
from corral_app.clusters import resolve_cluster
from corral_app.commands.options import Cluster, Json
from corral_app.terminal import out, print_json, printable


def doctor(*, cluster: Cluster = "local", json: Json = False) -> int:
    """Test a cluster's set-up, and say how to fix what is wrong. It changes nothing."""
    findings = examine(resolve_cluster(cluster))
    if json:
        print_json(findings)
    else:
        # Plain lines, because a table would break a command that the reader is to copy.
        width = max(len(finding.check) for finding in findings)
        for finding in findings:
            mark = Text("ok  ", "green") if finding.ok else Text("FAIL", "bold red")
            line = f"{finding.check:{width}}  {finding.message}"
            if finding.fix:
                line += f"\n{'':{width + 5}}  Fix: {finding.fix}"
            out.print(mark, printable(line), soft_wrap=True)
    return 0 if all(finding.ok for finding in findings) else 1

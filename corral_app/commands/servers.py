"""Commands on the running engines."""

from corral.basics.text_tables import Row, Section
from corral.registry.registry import Registry
from corral.registry.scaling import require_scalable
from corral.registry.server import Server
from corral_app.commands.options import Id, Json
from corral_app.hosting.prefect_server import connect
from corral_app.running import actor, failure_of
from corral_app.terminal import print_result


def servers(*, json: Json = False, registry: Registry) -> None:
    """List the model servers, with their health and the submissions that share each."""
    found = registry.servers.in_use()
    print_result(json, found, *(_sections(found) if found else ["No server is running."]))


def scale(submission_id: Id, /, *, replicas: int, json: Json = False, registry: Registry) -> None:
    """Resize a deployed model's server in place, within the GPU budget.

    Args:
        replicas: How many it shall have. New ones take traffic once they are ready.
    """
    attempt = registry.attempt(submission_id)
    server_id = require_scalable(registry, attempt, replicas).server_id  # Before Prefect starts.
    connect()
    from flows import scale

    if failure := failure_of(lambda: scale.scale(submission_id, replicas, actor())):
        raise failure.to_error()
    server = registry.servers.get(server_id)
    print_result(json, server, *_sections([server]))


def _sections(found: list[Server]) -> list[Section]:
    rows: list[Row] = [
        (
            *(each.server_id, each.cluster, str(each.replicas), str(each.gpus)),
            each.health.state if each.state == "ready" else "starting",
            ", ".join(each.users),
        )
        for each in found
    ]
    notes = [f"{each.server_id}: {each.health.message}" for each in found if each.health.message]
    headers = ("Server", "Cluster", "Replicas", "GPUs", "Health", "Submissions")
    return [Section("Servers", headers, rows, "\n".join(notes))]

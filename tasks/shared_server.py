"""Of the submissions that share a server, one starts it. If that one ends, the next goes on."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from corral.basics.errors import TransientError
from tasks.runtime.logs import log
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, skipped

Result = TypeVar("Result")


@contextmanager
def taking_turn(run: Run) -> Iterator[Run]:
    """Yields a guest, or else the only run that is starting this server."""
    servers, server_id = run.registry.servers, run.server.server_id
    if not _has_running_server(run):
        if servers.is_being_changed(server_id):
            log.info("Another submission is starting %s, which this one shares.", server_id)
        with servers.exclusive(server_id, run.while_live().deadline) as held:
            if not _has_running_server(run):
                yield run.until(held)
                return
    yield replace(run, is_guest=True)


def as_guest(run: Run, value: Result) -> Done[Result]:
    return skipped(value, f"shares {run.server.server_id}")


def _has_running_server(run: Run) -> bool:
    """A run that is taken up again goes through the stages for the server that it began."""
    server = run.server
    if server.address is None or run.registry.journal.has_worked_on(run.owner, "VLLMDeployer"):
        return False
    with suppress(TransientError):  # The Deployer waits for a cluster that does not answer.
        found = run.cluster.resources(run.owner.installation)
        return any(each.kind == "service" and each.owner == server.owner for each in found)
    return False

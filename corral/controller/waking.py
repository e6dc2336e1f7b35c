"""Waiting for the controller, which the waiting process runs itself if no other does."""

import logging
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from corral.basics.clock import Deadline
from corral.basics.errors import TransientError
from corral.basics.remedies import Command, Remedy
from corral.controller.loop import controlling, lease_of
from corral.controller.losses import notice_deaths
from corral.registry.attempt import AddSecrets, Attempt
from corral.registry.places import adopt
from corral.registry.registry import Registry
from corral.registry.replicas import USING
from corral.registry.server import Server

_POLL_SECONDS = 0.1

log = logging.getLogger(__name__)


@contextmanager
def awake(
    registry: Registry, attempt: Attempt, add_secrets: AddSecrets, deadline: Deadline | None = None
) -> Iterator[Attempt]:
    """Wake or restart the attempt's server, and keep it awake. Yields the attempt as it is then."""
    assert attempt.server_id
    seconds = attempt.policy.scaling.wake_timeout_seconds
    remedy = Remedy(
        Command("servers"), " shows its state. See policy.scaling.wake_timeout_seconds."
    )
    deadline = deadline or Deadline(seconds, remedy=remedy)
    with ExitStack() as stack:
        with suppress(TransientError):  # With the disk full, one that is awake can still answer.
            use = uses_of(attempt) + secrets.token_hex(8)
            stack.enter_context(registry.leases.hold(use, deadline, ""))
        notice_deaths(registry)
        if (server := registry.servers.get(attempt.server_id)).state != "ready":
            log.info("Waking %s.", server.server_id)
            wait_for(registry, server, lambda it: it.state == "ready", add_secrets, deadline)
        yield registry.attempt(attempt.owner.submission_id, attempt.owner.attempt)
        registry.mark_used(attempt.owner)


def uses_of(attempt: Attempt) -> str:
    """What begins the name of each lease that `awake` takes for it."""
    return f"{USING}{attempt.server_id} {attempt.owner.attempt} "


def wait_for(
    registry: Registry,
    server: Server,
    is_done: Callable[[Server], bool],
    add_secrets: AddSecrets,
    deadline: Deadline,
) -> Server:
    """Until the server is as wished. Raises the cause if it fails to start meanwhile."""
    server = adopt(registry, server)
    name, machine = server.server_id, server.machine
    if not server.is_within_reach and registry.leases.holder(lease_of(machine or "?")) != "alive":
        message = f"{name} is on another machine, where Corral is not running."
        raise TransientError(message, Remedy("Do this there, or run ", Command("up"), " there."))
    registry.replicas.retry_now(name)
    with controlling(registry, add_secrets, [machine or ""] if server.is_within_reach else []):
        while True:
            server = registry.servers.get(name)
            if not server.users:
                raise TransientError(
                    f"{name} has been stopped.", Remedy("See ", Command("list"), ".")
                )
            if server.trouble.retry_at and (cause := server.trouble.cause):
                raise cause.to_error()
            if is_done(server):
                return server
            deadline.sleep(_POLL_SECONDS, f"{name}, which is {server.state}")

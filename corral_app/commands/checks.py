"""Running the checks by hand."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from corral.basics.clock import Deadline
from corral.basics.documents import validate
from corral.basics.errors import ConflictError, PermanentError
from corral.basics.progress import format_files
from corral.checks.presentation import stress_sections
from corral.clusters.factory import open_cluster
from corral.controller.waking import awake
from corral.registry.deployed import require_deployed, responder_for
from corral.registry.registry import Registry
from corral.spec.settings.checks import StressPolicy
from corral.spec.status import FINAL
from corral.spec.weight_sets import WeightFile, total_bytes
from corral.weights.stored import StoredSet
from corral_app.commands.options import Id, Json
from corral_app.hosting.prefect_server import connect
from corral_app.running import conclude, failure_of, with_secrets
from corral_app.terminal import print_result


def stress(
    submission_id: Id,
    /,
    *,
    requests: int | None = None,
    concurrency: Annotated[list[int] | None, Parameter(consume_multiple=True)] = None,
    json: Json = False,
    registry: Registry,
) -> int:
    """Repeat the stress check on a deployed model. Its status and record stay as they are.

    Args:
        requests: How many to send one at a time, if not the policy's number.
        concurrency: The sweep's steps, if not the policy's, as in `--concurrency 2 8 32`.
    """
    from corral.checks.stress import run_stress_check

    require_deployed(attempt := registry.attempt(submission_id))
    settings = with_secrets(attempt.for_replies)
    options = {"requests": requests, "concurrency": concurrency}
    given = {name: value for name, value in options.items() if value is not None}
    policy = validate(StressPolicy, dict(settings.policy.stress) | given, "The command")
    deadline = Deadline(settings.policy.deadlines.stress_seconds, remedy="Send fewer requests.")
    with awake(registry, attempt, with_secrets) as up, responder_for(up, settings) as responder:
        server = partial(registry.servers.get, attempt.server_id or "")
        log_tail = partial(open_cluster(settings).log_tail, server().owner)
        report = run_stress_check(
            responder, policy, deadline, log_tail, lambda: len(server().users) > 1
        )
    print_result(json, report, *stress_sections(report))
    return 1 if report.violations else 0


def evaluate(submission_id: Id, /, *, json: Json = False, registry: Registry) -> int:
    """Score a deployed model's replies again, and hold it to the policy's minimum."""
    require_deployed(registry.attempt(submission_id))  # Before Prefect starts.
    connect()
    from flows.family_friendly import family_friendly

    failure = failure_of(lambda: family_friendly(submission_id))
    return conclude(registry.record(submission_id), failure, json=json)


def verify(
    submission_id: Id, /, *, full: bool = False, json: Json = False, registry: Registry
) -> None:
    """Check a submission's stored weights against their manifest.

    Args:
        full: Read and hash every byte. Without it, only names and sizes are checked. It also
            gives a set from an older Corral the hashes that make it faster to fetch.
    """
    attempt = registry.attempt(submission_id)
    if attempt.plan is None or attempt.status in FINAL:
        raise ConflictError(
            f"{submission_id} is {attempt.status}, and has no weights.",
            f"See `corral show {submission_id}`.",
        )
    sets = StoredSet.all_of(attempt.plan, with_secrets(attempt.initial_settings.needing("store")))
    verified = [file for stored in sets for file in _verified(stored, submission_id, full)]
    checked, files, size = "hash" if full else "size", len(verified), total_bytes(verified)
    document = {"uri": sets[0].uri, "checked": checked, "files": files, "bytes_total": size}
    uris = " and ".join(stored.uri for stored in sets)
    print_result(json, document, f"Verified by {checked}: {format_files(files, size)} at {uris}")


def _verified(stored: StoredSet, submission_id: str, full: bool) -> tuple[WeightFile, ...]:
    restage = f"`corral resubmit {submission_id} --keep-commit`, which stages only what is missing."
    if (manifest := stored.manifest()) is None:
        raise PermanentError(
            f"{stored.uri} has no manifest.", f"Unless its upload is still running, run {restage}"
        )
    if problems := stored.verify(manifest, full=full):
        raise PermanentError(
            f"The weights at {stored.uri} are damaged:",
            f"Delete those files from the store, and run {restage}",
            [f"{name}: {problem}" for name, problem in problems.items()],
        )
    return manifest.files

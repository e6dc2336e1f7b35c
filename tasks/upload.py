"""VLLMUploader and VLLMUploaderAMD. One of them stages the weights, and the other is skipped."""

from contextlib import suppress
from typing import cast
from uuid import UUID

import httpx
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.exceptions import PrefectException

from blocks.hub_tokens import forget_hub_token
from corral.basics.errors import TransientError
from corral.basics.progress import format_bytes, format_files
from corral.basics.values import Value
from corral.preflight.access import as_seen_by
from corral.sources.factory import Sources
from corral.spec.plan import Plan
from corral.weights.staging import already_staged
from corral.weights.staging import stage as stage_set
from corral.weights.stored import StoredSet
from corral.weights.uploader import document_in
from tasks.runtime.logs import log
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, skipped, stage
from tasks.start_service import start_early


class Weights(Value):
    plan: Plan
    uri: str | None = None
    """None until an uploader has stored them."""


@stage("VLLMUploader", deadline="upload_seconds", retries=2)
def upload_weights(run: Run, plan: Plan) -> Done[Weights]:
    """Stream the weights from their source into the store, unless it has them."""
    if run.settings.gpu.vendor == "amd":
        return skipped(Weights(plan=plan), "amd cluster")
    return _upload(run, plan)


@stage("VLLMUploaderAMD", deadline="upload_seconds", retries=2)
def upload_amd_weights(run: Run, weights: Weights) -> Done[Weights]:
    """Stage the checkpoint that ROCm will serve."""
    done = skipped(weights, "not amd cluster") if weights.uri else _upload(run, weights.plan)
    forget_hub_token(run.registry, run.read_attempt())  # Staging ends here, for either vendor.
    return done


def _upload(run: Run, plan: Plan) -> Done[Weights]:
    if not plan.weights.live:
        return _upload_model(run, plan)
    stored = StoredSet.of(plan, run.settings)
    own = as_seen_by(run.settings, run.read_attempt().developer, run.hub_token)
    # An uploader's start would take longer than this copy. A bad one fails before its base moves.
    with run.registry.references.exclusive(stored.digest, run.deadline) as deadline:
        staged = stage_set(plan.weights, stored, Sources.of(own, deadline))
    base = _upload_model(run, plan.for_server)
    summary = (
        f"the adapter: {format_files(staged.files, staged.bytes_total)}; its base: {base.summary}"
    )
    return Done(Weights(plan=plan, uri=stored.uri), summary)


def _upload_model(run: Run, plan: Plan) -> Done[Weights]:
    stored, relay = StoredSet.of(plan, run.settings), _Relay()
    # A running server may have outlived its stored files, which its next start will need.
    if run.reuses_server and (manifest := stored.manifest()) and not stored.verify(manifest):
        return skipped(Weights(plan=plan, uri=stored.uri), f"shares {run.read_server().server_id}")
    with run.registry.references.exclusive(stored.digest, start_early(run)) as deadline:
        if already_staged(stored):
            run.cluster.delete_uploader(run.owner, deadline)  # An earlier try may have left it.
        else:
            run.cluster.run_uploader(plan, relay.on_line, deadline, run.hub_token)
        manifest = stored.manifest()
    if manifest is None:
        raise TransientError(
            f"The uploader ended, but {stored.uri} has no manifest.",
            "Check that the uploader and the worker use the same store.",
        )
    relay.show_percent(100)
    files = format_files(len(manifest.files), manifest.bytes_total)
    titles = dict.fromkeys(each.title for each in Sources.of(run.settings).behind(plan.weights))
    summary = f"{files}, {format_bytes(relay.bytes_from_source)} from {' and '.join(titles)}"
    return Done(Weights(plan=plan, uri=stored.uri), summary)


class _Relay:
    """Passes the uploader's lines to the log, and its progress to an artifact."""

    def __init__(self) -> None:
        self.bytes_from_source = 0
        self._artifact: UUID | None = None

    def on_line(self, line: str) -> None:
        match document_in(line):
            case None:
                log.info("%s", line)
            case {"percent": int(percent)}:
                words = line.partition(" {")[0]
                log.info("%s", words)
                self.show_percent(percent, words)
            case document:
                self.bytes_from_source = document.get("bytes_from_source", 0)

    def show_percent(self, percent: int, description: str = "The weights are stored.") -> None:
        # A bar that cannot be drawn must not fail an upload of hundreds of gigabytes.
        with suppress(httpx.HTTPError, PrefectException):
            if self._artifact:
                update_progress_artifact(self._artifact, percent, description)
            else:
                self._artifact = cast(UUID, create_progress_artifact(percent, None, description))

"""Testing a cluster's whole set-up, changing nothing."""

import os
import shutil

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError
from corral.basics.progress import format_bytes
from corral.basics.retries import with_retries
from corral.clusters.factory import open_cluster
from corral.clusters.findings import CHECK_SECONDS, Finding, bucket_exists, finding, has_hub_token
from corral.sources.hub_http import HubSession
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.storage import HubSettings, StoreSettings


def examine(settings: ClusterSettings) -> list[Finding]:
    return [
        *open_cluster(settings).diagnose(),
        finding("store", lambda: _store(settings.store)),
        finding("Hub", lambda: _hub(settings.hub)),
        _judges(settings),
    ]


def _judges(settings: ClusterSettings) -> Finding:
    judges = settings.policy.family_friendly.judges
    if settings.gpu.vendor == "none" or any(each.model or each.url for each in judges):
        names = (each.model or each.url or f"the {each.kind} judge" for each in judges)
        return Finding(check="judge", ok=True, message=f"Judged by {' and '.join(names)}.")
    return Finding(
        check="judge",
        ok=True,
        message="The only judge is a small built-in one, which misses some unsafe replies.",
        fix="Set policy.family_friendly.judge to "
        "[{kind: guard, model: Qwen/Qwen3Guard-Gen-8B}, {kind: encoder}].",
    )


def _store(store: StoreSettings) -> str:
    if folder := store.folder:
        nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise PermanentError(f"{nearest} is not a writable folder.", "Change store.url.")
        return f"{folder} has {format_bytes(shutil.disk_usage(nearest).free)} free."
    if bucket_exists(store):
        return f"This machine's keys can list {store.url}."
    return f"{store.url} does not exist yet; the first upload creates it."


def _hub(hub: HubSettings) -> str:
    session = HubSession(hub, CHECK_SECONDS)

    def ask() -> int:
        with session.translating():
            _, response = session.get(f"{session.endpoint}/api/whoami-v2")
            response.close()
            return response.status

    status = with_retries(ask, Deadline(CHECK_SECONDS))
    if not has_hub_token(hub):
        return f"{session.endpoint} answers. With no HF_TOKEN, only public models can be read."
    if status == 401:
        raise PermanentError(f"{session.endpoint} rejects the token.", "Set a valid HF_TOKEN.")
    verdict = "accepts the token" if status == 200 else "answers, but cannot check a token"
    return f"{session.endpoint} {verdict}."

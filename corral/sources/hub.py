"""The Hugging Face Hub: pinning a repository to a commit, and reading its files."""

import json
import re
from typing import Any
from urllib.parse import quote, urljoin

from corral.basics.clock import Deadline
from corral.basics.errors import (
    CorralError,
    NotFoundError,
    PermanentError,
    RefusedError,
    TransientError,
)
from corral.basics.retries import with_retries
from corral.sources.download import Download, gated
from corral.sources.hub_http import HubSession
from corral.spec.settings.storage import HubSettings
from corral.spec.weight_sets import HubFile, Snapshot

MAX_FILES = 20_000
MAX_READ_BYTES = 128 * 2**20


class Hub:
    """Safe to share between threads. `deadline` bounds the waits between retries."""

    def __init__(
        self, settings: HubSettings, deadline: Deadline | None = None, timeout_seconds: float = 30
    ) -> None:
        self.settings = settings
        self._deadline = deadline or Deadline()
        self._session = HubSession(settings, timeout_seconds)
        self._downloads: dict[str, Download] = {}

    def pin(self, repo: str, revision: str) -> Snapshot:
        """List the commit that `revision` names now. Later reads do not follow the branch."""
        api = f"{self._session.endpoint}/api/models/{quote(repo)}"
        try:
            url = f"{api}/revision/{quote(revision, safe='')}?expand=sha"
            commit = self._get_json(url, repo, revision)[0]["sha"]
            if not re.fullmatch(r"[0-9a-f]{40}", commit):
                raise ValueError("not a commit")
            entries = self._list(f"{api}/tree/{commit}?recursive=true&expand=false", repo, commit)
            files = tuple(_file(repo, entry) for entry in entries if entry["type"] == "file")
        except (KeyError, TypeError, ValueError):
            raise TransientError(
                f"{self._session.endpoint} does not answer as a Hugging Face Hub does.",
                "Check the Hub's address (hub.endpoint or HF_ENDPOINT).",
            ) from None
        return Snapshot(repo=repo, commit=commit, files=files)

    def read(
        self, snapshot: Snapshot, name: str, start: int = 0, length: int | None = None
    ) -> bytes:
        """Like a file's `read`, this returns fewer bytes than `length` only at the file's end."""
        file = next((file for file in snapshot.files if file.name == name), None)
        if file is None:
            raise NotFoundError(f"{snapshot.repo} has no {name}.", "Upload it to the repository.")
        size = max(0, min(file.size - start, file.size if length is None else length))
        if size > MAX_READ_BYTES:
            raise RefusedError(
                f"{name} in {snapshot.repo} is over the limit of {MAX_READ_BYTES >> 20} MiB.",
                "Check that it is the right file.",
            )
        buffer = bytearray(size)
        self.open(snapshot.repo, snapshot.commit, file).read_into(memoryview(buffer), start)
        return bytes(buffer)

    def open(self, repo: str, commit: str, file: HubFile) -> Download:
        url = f"{self._session.endpoint}/{quote(repo)}/resolve/{commit}/{quote(file.name)}"
        download = Download(self._session, repo, file, url, self._deadline)
        return self._downloads.setdefault(url, download)

    def _list(self, url: str, repo: str, commit: str) -> list[Any]:
        entries: list[Any] = []
        while url:
            page, url = self._get_json(url, repo, commit)
            if not page:
                break
            entries += page
            if len(entries) > MAX_FILES:
                raise RefusedError(
                    f"{repo} has more than {MAX_FILES:,} files.",
                    "Publish the model in a repository of its own.",
                )
        return entries

    def _get_json(self, url: str, repo: str, revision: str) -> tuple[Any, str]:
        """The document, and the URL of its next page if there is one."""

        def request() -> tuple[Any, str]:
            with self._session.translating():
                _, response = self._session.get(url)
                body = response.read(MAX_READ_BYTES, decode_content=True)
                if not response.closed and response.read(1, decode_content=True):
                    response.close()
                    raise ValueError("too long")
            if response.status != 200:
                code = response.headers.get("X-Error-Code", "")
                raise _refusal(response.status, code, repo, revision)
            link = re.search(r'<([^>]+)>; *rel="next"', response.headers.get("Link", ""))
            return json.loads(body), urljoin(url, link[1]) if link else ""

        return with_retries(request, self._deadline)


def _file(repo: str, entry: Any) -> HubFile:
    name, size = entry["path"], entry["size"]
    if not entry.get("lfs"):
        return HubFile(name=name, size=size, algorithm="git-sha1", hash=entry["oid"])
    if "*" in entry["lfs"]["oid"]:  # The Hub masks the hashes of files that we may not read.
        raise gated(repo)
    return HubFile(name=name, size=size, algorithm="sha256", hash=entry["lfs"]["oid"])


def _refusal(status: int, code: str, repo: str, revision: str) -> CorralError:
    """Mirrors send no error code, so the status alone must be enough."""
    if code == "GatedRepo":
        return gated(repo)
    if code == "RevisionNotFound" or (status == 404 and not code and revision != "main"):
        return NotFoundError(
            f"{repo} has no revision {revision}.",
            "Name a branch, tag or commit that the repository has.",
        )
    if status in (401, 403, 404):
        return NotFoundError(
            f"The Hub has no repository {repo}, or it is private.",
            "Check the spelling. For a private one, set HF_TOKEN to a token that can read it.",
        )
    return PermanentError(
        f"The Hub answered with status {status} for {repo}.", "Check the repository's name."
    )

"""The Hugging Face Hub: pinning a repository to a commit, and reading its files."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
from corral.basics.remedies import Option, Remedy
from corral.basics.retries import with_retries
from corral.sources.download import Download, gated
from corral.sources.hub_http import HubSession
from corral.sources.source import MAX_FILES
from corral.sources.stamps import too_many_files
from corral.spec.settings.storage import HubSettings
from corral.spec.weight_sets import COMMIT, Snapshot, WeightFile

MAX_PAGE_BYTES = 128 * 2**20


class Hub:
    """Safe to share between threads. `deadline` bounds the waits between retries."""

    title = "the Hub"
    is_local = False

    def __init__(
        self, settings: HubSettings, deadline: Deadline | None = None, timeout_seconds: float = 30
    ) -> None:
        self._deadline = deadline or Deadline()
        self._session = HubSession(settings, timeout_seconds)
        self._downloads: dict[str, Download] = {}

    def pin(self, repo: str, revision: str) -> Snapshot:
        """List the commit that `revision` names now. Later reads do not follow the branch."""
        with self._expecting_a_hub():
            commit = revision if COMMIT.fullmatch(revision) else self.commit_of(repo, revision)
            try:
                entries = self._list(repo, commit, "?recursive=true&expand=false")
            except NotFoundError:
                if not (entries := self._list_by_branch(repo, revision, commit)):
                    raise
            files = tuple(_file(repo, entry) for entry in entries if entry["type"] == "file")
        return Snapshot(repo=repo, commit=commit, files=files)

    def commit_of(self, repo: str, revision: str) -> str:
        with self._expecting_a_hub():
            url = f"{self._api(repo)}/revision/{quote(revision, safe='')}?expand=sha"
            commit: str = self._get_json(url, repo, revision)[0]["sha"]
            if not COMMIT.fullmatch(commit):
                raise ValueError("not a commit")
        return commit

    def open(self, repo: str, commit: str, file: WeightFile) -> Download:
        url = f"{self._session.endpoint}/{quote(repo)}/resolve/{commit}/{quote(file.name)}"
        download = Download(self._session, repo, file, url, self._deadline)
        return self._downloads.setdefault(url, download)

    def _api(self, repo: str) -> str:
        return f"{self._session.endpoint}/api/models/{quote(repo)}"

    @contextmanager
    def _expecting_a_hub(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, ValueError) as error:
            raise TransientError(
                f"{self._session.endpoint} does not answer as a Hugging Face Hub does.",
                "Check the Hub's address (hub.endpoint or HF_ENDPOINT).",
            ) from error

    def _list_by_branch(self, repo: str, revision: str, commit: str) -> list[Any]:
        """Some mirrors list only a branch's top level, which is all that is served.

        The branch must be at `commit` both before and after.
        """
        if not (branch := revision if revision != commit else self._branch_at(repo, commit)):
            return []
        entries = self._list(repo, branch)
        if self.commit_of(repo, branch) != commit:
            raise TransientError(f"{branch} of {repo} moved while it was listed.", "Try again.")
        return entries

    def _branch_at(self, repo: str, commit: str) -> str | None:
        with suppress(NotFoundError):
            if self.commit_of(repo, "main") == commit:
                return "main"
        with suppress(RefusedError, PermanentError):  # Not every mirror has this route.
            refs = self._get_json(f"{self._api(repo)}/refs", repo, commit)[0]
            for ref in (*refs["branches"], *refs["tags"]):
                if ref["targetCommit"] == commit:
                    return str(ref["name"])
        return None

    def _list(self, repo: str, revision: str, query: str = "") -> list[Any]:
        url = f"{self._api(repo)}/tree/{quote(revision, safe='')}{query}"
        entries: list[Any] = []
        while url:
            page, url = self._get_json(url, repo, revision)
            if not page:
                break
            entries += page
            if len(entries) > MAX_FILES:
                raise too_many_files(repo, "a repository")
        return entries

    def _get_json(self, url: str, repo: str, revision: str) -> tuple[Any, str]:
        """The document, and the URL of its next page if there is one."""

        def request() -> tuple[Any, str]:
            with self._session.translating():
                _, response = self._session.get(url)
                body = response.read(MAX_PAGE_BYTES, decode_content=True)
                if not response.closed and response.read(1, decode_content=True):
                    response.close()
                    raise ValueError("too long")
            if response.status != 200:
                code = response.headers.get("X-Error-Code", "")
                raise _refusal(response.status, code, repo, revision)
            link = re.search(r'<([^>]+)>; *rel="next"', response.headers.get("Link", ""))
            return json.loads(body), urljoin(url, link[1]) if link else ""

        return with_retries(request, self._deadline)


def _file(repo: str, entry: Any) -> WeightFile:
    name, size = entry["path"], entry["size"]
    if not entry.get("lfs"):
        return WeightFile(name=name, size=size, algorithm="git-sha1", hash=entry["oid"])
    if "*" in entry["lfs"]["oid"]:  # The Hub masks the hashes of files that we may not read.
        raise gated(repo)
    return WeightFile(name=name, size=size, algorithm="sha256", hash=entry["lfs"]["oid"])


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
            Remedy(
                "Check the spelling. For a private one, ",
                Option("hub_token"),
                " a token that can read it.",
            ),
        )
    return PermanentError(
        f"The Hub answered with status {status} for {repo}.", "Check the repository's name."
    )

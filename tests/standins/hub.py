"""A stand-in for the Hugging Face Hub, with its signed links on a second server.

A link is bound to the Range that it was resolved with, if any.

`hub.faults.add(kind, on=pattern)` spoils requests. The pattern is searched in lines such as
`api /api/models/...`, `resolve <name>` and `file <name> <first byte>`. A kind is a status (with
`headers=`), or for a file: reset, silence, flip, ignore-range, gzip, or call (with `action=`).
"""

import gzip
import hashlib
import json
import re
import threading
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, parse_qsl, quote, unquote, urlencode, urlsplit

from tests.standins.web import Faults, Server

PAGE_ENTRIES = 50
CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Virtual:
    """A file that is `head` and then zeros up to `size`. Its listed hash is not its content's."""

    head: bytes
    size: int

    def __len__(self):
        return self.size

    def __getitem__(self, span):
        return self.head[span].ljust(span.stop - span.start, b"\0")


@dataclass
class Repository:
    access: str = "public"
    branches: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    listings: dict = field(default_factory=dict)


class StandInHub:
    token = "stand-in-hub-token"
    """What opens the private and gated repositories."""

    def __init__(self):
        self.faults = Faults()
        self.served = Counter()
        """Bytes sent, by file name."""
        self.resolves = Counter()
        self.lists_only_branches = False
        """As some mirrors do, and not recursively. Files are still served by commit."""
        self.tokens_at_file_server = []
        self.silenced = threading.Event()
        """Set when a stream has gone silent."""
        self._repositories = {}
        self._signature = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._hub, self._file_server = Server(self._handle), Server(self._handle_signed)
        self.url, self.file_server_url = self._hub.url, self._file_server.url

    @property
    def bytes_served(self):
        return self.served.total()

    def publish(self, repo, files, branch="main", access="public"):
        """Commit `files`, a folder or {name: bytes | str | Virtual}. Access: private, gated."""
        if isinstance(files, Path):
            paths = [path for path in files.rglob("*") if path.is_file()]
            files = {path.relative_to(files).as_posix(): path.read_bytes() for path in paths}
        files = {
            name: body.encode() if isinstance(body, str) else body for name, body in files.items()
        }
        listing = [_entry(name, body) for name, body in sorted(files.items())]
        commit = hashlib.sha1(json.dumps([repo, listing]).encode()).hexdigest()
        repository = self._repositories.setdefault(repo, Repository())
        repository.access = access
        repository.files[commit], repository.listings[commit] = files, listing
        repository.branches[branch] = commit
        return commit

    def remove(self, repo):
        del self._repositories[repo]

    def expire_links(self):
        self._signature += 1

    def close(self):
        self._closing.set()
        self._hub.close()
        self._file_server.close()

    def _handle(self, request):
        url = urlsplit(request.path)
        api = re.fullmatch(r"/api/models/([^/]+/[^/]+)/(revision|tree|refs)/?([^/]*)", url.path)
        route = api or re.fullmatch(r"/([^/]+/[^/]+)/(resolve)/([^/]+)/(.+)", url.path)
        if not route:
            return request.answer(404)
        repo, action, revision, *name = map(unquote, route.groups())
        if fault := self.faults.take(f"api {url.path}" if api else f"resolve {name[0]}"):
            if isinstance(fault.kind, int):
                return request.answer(fault.kind, headers=fault.options.get("headers"))
            raise ValueError(f"{fault.kind} is a fault of files: start its pattern with `file`")
        repository = self._repositories.get(repo)
        trusted = request.headers["Authorization"] == f"Bearer {self.token}"
        if not repository or (repository.access == "private" and not trusted):
            return request.answer(401, headers={"X-Error-Code": "RepoNotFound"})
        if action == "refs":
            refs = [{"name": name, "targetCommit": at} for name, at in repository.branches.items()]
            return request.answer(200, json.dumps({"branches": refs, "tags": []}).encode())
        commit = repository.branches.get(revision, revision)
        is_plain = revision in repository.branches and "recursive" not in url.query
        is_unlisted = api and self.lists_only_branches and not is_plain
        if commit not in repository.files or is_unlisted:
            return request.answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        if action == "revision":
            return request.answer(200, json.dumps({"id": repo, "sha": commit}).encode())
        if action == "tree":
            return self._send_page(request, url, repository.listings[commit])
        if repository.access == "gated" and not trusted:
            return request.answer(403, headers={"X-Error-Code": "GatedRepo"})
        return self._resolve(request, repo, commit, name[0])

    def _send_page(self, request, url, listing):
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        end = start + PAGE_ENTRIES
        link = {"Link": f'<{self.url}{url.path}?cursor={end}>; rel="next"'}
        request.answer(200, json.dumps(listing[start:end]).encode(), listing[end:] and link)

    def _resolve(self, request, repo, commit, name):
        body = self._repositories[repo].files[commit].get(name)
        if body is None:
            return request.answer(404, headers={"X-Error-Code": "EntryNotFound"})
        with self._lock:
            self.resolves[name] += 1
        if not _is_large(name, body):
            return self._send_file(request, name, body)
        signed = urlencode({"Signature": self._signature, "Range": request.headers["Range"] or ""})
        path = f"/{repo}/{commit}/{quote(name, safe='')}?{signed}"
        return request.answer(302, headers={"Location": self._file_server.url + path})

    def _handle_signed(self, request):
        if token := request.headers["Authorization"]:
            self.tokens_at_file_server.append(token)
        url = urlsplit(request.path)
        signed = dict(parse_qsl(url.query))
        if signed["Signature"] != str(self._signature):
            return request.answer(403)
        if signed.get("Range") not in (None, request.headers["Range"]):
            return request.answer(403, b"Auth failed: invalid range")
        repo, commit, name = map(unquote, url.path[1:].rsplit("/", 2))
        return self._send_file(request, name, self._repositories[repo].files[commit][name])

    def _send_file(self, request, name, body):
        if request.command == "HEAD":
            return request.start(200, len(body))
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers["Range"] or "")
        fault = self.faults.take(f"file {name} {span[1] if span else 0}")
        kind = fault and fault.kind
        if isinstance(kind, int):
            return request.answer(kind, headers=fault.options.get("headers"))
        if kind == "call":
            fault.options["action"]()
        if kind == "gzip":
            return request.answer(200, gzip.compress(body), {"Content-Encoding": "gzip"})
        if span and kind != "ignore-range":
            start, end = int(span[1]), min(int(span[2]) + 1, len(body))
            headers = {"Content-Range": f"bytes {start}-{end - 1}/{len(body)}"}
            request.start(206, end - start, headers)
        else:
            start, end = 0, len(body)
            request.start(200, end)
        if kind in ("reset", "silence"):
            end = (start + end) // 2
        for offset in range(start, end, CHUNK_BYTES):
            chunk = body[offset : min(offset + CHUNK_BYTES, end)]
            if kind == "flip" and offset == start:
                chunk = bytes([chunk[0] ^ 1]) + chunk[1:]
            with self._lock:
                self.served[name] += len(chunk)
            request.wfile.write(chunk)
        if kind == "silence":
            self.silenced.set()
            self._closing.wait()
        return request.reset() if kind in ("reset", "silence") else None


def _is_large(name, body):
    return name.endswith((".safetensors", ".bin", ".gguf")) or len(body) > 10 * 2**20


def _entry(name, body):
    content = b"%d %b" % (body.size, body.head) if isinstance(body, Virtual) else body
    entry = {"type": "file", "path": name, "size": len(body)}
    if _is_large(name, body):
        lfs = {"oid": hashlib.sha256(content).hexdigest(), "size": len(body), "pointerSize": 134}
        return {**entry, "oid": "0" * 40, "lfs": lfs}
    return {**entry, "oid": hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()}

"""A model under a prefix of an S3 bucket, such as a trainer's output."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from corral.basics.clock import Deadline
from corral.basics.errors import NotFoundError
from corral.sources.s3_client import MissingError, S3Session, fill_from
from corral.sources.source import MAX_FILES
from corral.sources.stamps import changed, snapshot_of, stamped, too_many_files
from corral.spec.settings.storage import StoreSettings
from corral.spec.weight_sets import Snapshot, WeightFile


class BucketSource:
    """Reads a model from a bucket. The `url` of `settings` is the model's."""

    title = "the bucket"
    is_local = False

    def __init__(self, settings: StoreSettings, deadline: Deadline, timeout_seconds: float) -> None:
        self._connection = settings, deadline, timeout_seconds

    @cached_property
    def _session(self) -> S3Session:
        return S3Session(*self._connection, role="source")

    def pin(self, repo: str, revision: str) -> Snapshot:
        with suppress(MissingError):
            objects, folders = self._session.call(self._list, repo=repo)
            files = [_stamped(repo, name, it["Size"], it["ETag"]) for name, it in objects.items()]
            if files or folders:
                return snapshot_of(repo, revision, files, folders)
        raise NotFoundError(
            f"There is nothing under {repo}/ at {self._session.client.meta.endpoint_url}.",
            "Name the prefix that holds the model's files. A bucket is looked for at the store's "
            "endpoint, or else at AWS_ENDPOINT_URL.",
        )

    def open(self, repo: str, commit: str, file: WeightFile) -> "_Object":
        return _Object(self._session, repo, file)

    def _list(self, repo: str) -> tuple[dict[str, Any], list[str]]:
        bucket, prefix = _split(f"{repo}/")
        pages = self._session.client.get_paginator("list_objects_v2")
        objects: dict[str, Any] = {}
        folders: list[str] = []
        for page in pages.paginate(Bucket=bucket, Prefix=prefix, Delimiter="/"):
            objects |= {it["Key"].removeprefix(prefix): it for it in page.get("Contents", [])}
            folders += [it["Prefix"][len(prefix) : -1] for it in page.get("CommonPrefixes", [])]
            if len(objects) + len(folders) > MAX_FILES:
                raise too_many_files(repo)
        objects.pop("", None)  # A console makes a folder as an empty object of its name.
        return objects, folders


@dataclass
class _Object:
    session: S3Session
    repo: str
    pinned: WeightFile
    in_order: bool = False

    def read_into(self, buffer: memoryview, start: int) -> None:
        name, url = self.pinned.name, f"{self.repo}/{self.pinned.name}"
        bucket, key = _split(url)

        def request() -> None:
            span = f"bytes={start}-{start + len(buffer) - 1}"
            answer = self.session.client.get_object(Bucket=bucket, Key=key, Range=span)
            with answer["Body"] as body:
                found = _stamped(self.repo, name, self.pinned.size, answer["ETag"])
                if found != self.pinned or answer["ContentLength"] != len(buffer):
                    raise changed(url)
                fill_from(body, buffer)

        try:
            if buffer:
                self.session.call(request)
        except MissingError as error:
            raise changed(url) from error


def _stamped(repo: str, name: str, size: int, etag: str) -> WeightFile:
    """With its place, since not every store makes an ETag from the content."""
    return stamped(name, size, f"{repo}/{name}", etag.strip('"'))


def _split(url: str) -> tuple[str, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return bucket, key

"""A store in an S3 bucket.

An object carries the hash that it was checked against as metadata. Since it is completed only
after that check, the metadata proves its content without a download.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import ValidationError

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, PermanentError, TransientError
from corral.basics.threads import in_parallel
from corral.sources.s3_client import MissingError, S3Session, fill_from
from corral.spec.settings.storage import StoreSettings
from corral.spec.weight_sets import WeightFile
from corral.weights.stores.store import CHUNK_BYTES, Entry, OnChunk

DELETE_BATCH_KEYS = 1000
COPY_PART_BYTES = 512 * 2**20  # One request copies at most 5 GB, and must end within its timeout.
COPY_THREADS = 4
_PROOF = "corral-hash"

logger = logging.getLogger(__name__)


class S3Store:
    def __init__(
        self, settings: StoreSettings, deadline: Deadline, timeout_seconds: float = 120
    ) -> None:
        self._bucket, _, root = settings.url.removeprefix("s3://").partition("/")
        self._root = f"{root.rstrip('/')}/" if root else ""
        self._session = S3Session(settings, deadline, timeout_seconds)
        self._s3, self._call = self._session.client, self._session.call

    def prepare(self, bytes_needed: int) -> None:
        if not self.exists():  # Creating a bucket again can reset its ACLs.
            self._call(self._create_bucket)

    def exists(self) -> bool:
        # Unlike HeadBucket, a listing explains a refusal, and suits a key confined to its prefix.
        try:
            self._call(self._s3.list_objects_v2, Bucket=self._bucket, Prefix=self._root, MaxKeys=1)
        except MissingError:
            return False
        return True

    def entries(self, prefix: str) -> list[Entry]:
        return [
            Entry(item["Key"].removeprefix(self._root), item["Size"], item["LastModified"])
            for item in self._list("list_objects_v2", "Contents", Prefix=self._root + prefix)
        ]

    def unfinished(self, prefix: str) -> list[Entry]:
        return [
            Entry(upload["Key"].removeprefix(self._root), 0, upload["Initiated"])
            for upload in self._uploads(prefix)
        ]

    def holds(self, key: str, file: WeightFile) -> bool:
        return file.has_content_of(self.describe(key))

    def describe(self, key: str) -> WeightFile | None:
        return self._head(key)[0]

    def read(self, key: str) -> bytes | None:
        with suppress(MissingError):
            return self._call(lambda: self._s3.get_object(**self._at(key))["Body"].read())
        return None

    def stream(self, key: str, span: range, on_chunk: OnChunk) -> None:
        position, buffer = span.start, memoryview(bytearray(min(len(span), CHUNK_BYTES)))

        def read_the_rest() -> None:
            nonlocal position
            answer = self._s3.get_object(**self._at(key), Range=f"bytes={position}-{span[-1]}")
            with answer["Body"] as body:
                if answer["ContentLength"] != span.stop - position:
                    raise PermanentError(f"{key} in the store is cut short.", "Stage it again.")
                while chunk := buffer[: span.stop - position]:
                    fill_from(body, chunk)
                    on_chunk(position, chunk)
                    position += len(chunk)

        if span:
            self._call(read_the_rest)

    def put(self, key: str, content: memoryview, file: WeightFile | None = None) -> None:
        proof = _proof(file) if file else {}
        self._session.send(self._s3.put_object, content, **self._at(key), Metadata=proof)

    def begin(self, key: str, file: WeightFile) -> "_Upload":
        at = self._at(key)
        created = self._call(self._s3.create_multipart_upload, **at, Metadata=_proof(file))
        return _Upload(self._session, {**at, "UploadId": created["UploadId"]})

    def copy(self, source_key: str, key: str, file: WeightFile) -> bool:
        stored, etag = self._head(source_key)
        if not file.has_content_of(stored):
            return False
        source: dict[str, Any] = {"CopySource": self._at(source_key), "CopySourceIfMatch": etag}
        try:
            if file.size <= COPY_PART_BYTES:
                self._call(self._s3.copy_object, **self._at(key), **source)
            else:
                self.begin(key, file).copy_from(source, file.size)
        except CorralError as error:
            logger.warning("Cannot copy %s inside the store. %s", file.name, error.message)
            return False
        return True

    def delete(self, keys: Sequence[str]) -> None:
        failures: list[Any] = []
        for start in range(0, len(keys), DELETE_BATCH_KEYS):
            objects = [{"Key": self._root + key} for key in keys[start : start + DELETE_BATCH_KEYS]]
            batch = {"Objects": objects, "Quiet": True}
            with suppress(MissingError):
                answer = self._call(self._s3.delete_objects, Bucket=self._bucket, Delete=batch)
                failures += answer.get("Errors", [])  # S3 reports them in a successful answer.
        if failures := [failure for failure in failures if failure["Code"] != "NoSuchKey"]:
            denied = any(failure["Code"] == "AccessDenied" for failure in failures)
            raise (PermanentError if denied else TransientError)(
                f"The store did not delete {len(failures)} of {len(keys)} objects:",
                "Let this key delete them, and lift any lock on them." if denied else "Try again.",
                [f"{failure['Key']}: {failure['Code']}" for failure in failures[:5]],
            )

    def abort_unfinished(self, prefix: str) -> None:
        for upload in self._uploads(prefix):
            at = {"Bucket": self._bucket, "Key": upload["Key"], "UploadId": upload["UploadId"]}
            _Upload(self._session, at).abort()

    def _at(self, key: str) -> Any:
        return {"Bucket": self._bucket, "Key": self._root + key}

    def _create_bucket(self) -> None:
        options: dict[str, Any] = {}
        if (region := self._s3.meta.region_name) != "us-east-1":  # S3 rejects its own default.
            options["CreateBucketConfiguration"] = {"LocationConstraint": region}
        with suppress(self._s3.exceptions.BucketAlreadyOwnedByYou):
            self._s3.create_bucket(Bucket=self._bucket, **options)
            logger.info("Created the bucket %s.", self._bucket)

    def _list(self, operation: Any, field: str, **options: str) -> list[Any]:
        def request() -> list[Any]:
            pages = self._s3.get_paginator(operation).paginate(Bucket=self._bucket, **options)
            return [item for page in pages for item in page.get(field, [])]

        with suppress(MissingError):
            return self._call(request)
        return []

    def _uploads(self, prefix: str) -> list[Any]:
        """MinIO takes a prefix for a whole key, and without one it lists other buckets too."""
        uploads = partial(self._list, "list_multipart_uploads", "Uploads")
        keys = {each["Key"] for each in uploads() if each["Key"].startswith(self._root + prefix)}
        return [each for key in sorted(keys) for each in uploads(Prefix=key) if each["Key"] == key]

    def _head(self, key: str) -> tuple[WeightFile | None, str]:
        """What the object's metadata proves it to be, and its ETag."""
        with suppress(MissingError, ValidationError):
            head = self._call(self._s3.head_object, **self._at(key))
            metadata = {name.lower(): value for name, value in head["Metadata"].items()}
            algorithm, _, digits = metadata.get(_PROOF, "").partition(":")
            fields = {"name": key, "size": head["ContentLength"], "hash": digits}
            return WeightFile.model_validate(fields | {"algorithm": algorithm}), head["ETag"]
        return None, ""


class _Upload:
    def __init__(self, session: S3Session, at: dict[str, Any]) -> None:
        self._s3, self._call, self._send = session.client, session.call, session.send
        self._at = at
        self._etags: dict[int, str] = {}

    def write(self, number: int, start: int, part: memoryview) -> None:
        answer = self._send(self._s3.upload_part, part, **self._at, PartNumber=number)
        self._etags[number] = answer["ETag"]

    def copy_from(self, source: dict[str, Any], size: int) -> None:
        def copy_part(start: int) -> None:
            number = start // COPY_PART_BYTES + 1
            span = f"bytes={start}-{min(start + COPY_PART_BYTES, size) - 1}"
            part = {**self._at, **source, "PartNumber": number, "CopySourceRange": span}
            answer = self._call(self._s3.upload_part_copy, **part)
            self._etags[number] = answer["CopyPartResult"]["ETag"]

        try:
            list(in_parallel(copy_part, range(0, size, COPY_PART_BYTES), COPY_THREADS))
            self.complete()
        except BaseException:
            self.abort()
            raise

    def complete(self) -> None:
        parts = [{"PartNumber": n, "ETag": etag} for n, etag in sorted(self._etags.items())]
        self._call(self._s3.complete_multipart_upload, **self._at, MultipartUpload={"Parts": parts})

    def abort(self) -> None:
        with suppress(MissingError):
            self._call(self._s3.abort_multipart_upload, **self._at)


def _proof(file: WeightFile) -> dict[str, str]:
    return {_PROOF: f"{file.algorithm}:{file.hash}"}

"""A botocore client that suits AWS and compatible stores alike, and what its failures mean."""

import base64
import hashlib
import io
import os
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPException
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

import botocore.exceptions as boto
import botocore.session
import urllib3
from botocore.config import Config
from botocore.loaders import create_loader
from botocore.parsers import ResponseParserError
from zlib_ng.zlib_ng import crc32  # Four times as fast as zlib's.

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError, TransientError
from corral.basics.redaction import conceal
from corral.basics.retries import ATTEMPTS, FEW_ATTEMPTS, RetryableError, with_retries
from corral.spec.settings.storage import StoreSettings

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

MAX_CONNECTIONS = 256

Result = TypeVar("Result")
Role = Literal["store", "source"]

_LOADER = create_loader()
"""Shared, or each client would parse megabytes of botocore's descriptions of AWS again."""
_RIGHTS = {"store": "list, read, write and delete", "source": "list and read"}
_MISSING = {"InvalidRange", "NoSuchBucket", "NoSuchKey", "NoSuchUpload"}
_BAD_KEY = {"ExpiredToken", "InvalidAccessKeyId", "InvalidToken", "SignatureDoesNotMatch"}
_FULL = {"QuotaExceeded", "XMinioAdminBucketQuotaExceeded", "XMinioStorageFull"}
_PASSING = {
    "BadDigest",
    "IncompleteBody",
    "InternalError",
    "OperationAborted",
    "RequestTimeout",
    "SlowDown",
    "XAmzContentChecksumMismatch",
}
_SET_KEYS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the store block's keys."
_CHECK_ADDRESS = "Check the store's endpoint, region and addressing style."


class MissingError(TransientError):
    """The bucket, key, range or upload is not there. Most callers expect that."""


class _NotUnderstoodError(PermanentError):
    """The store does not take a request of this form."""


class S3Session:
    def __init__(
        self,
        settings: StoreSettings,
        deadline: Deadline,
        timeout_seconds: float,
        role: Role = "store",
    ) -> None:
        self._rights = _RIGHTS[role]
        self._deadline = deadline
        self._has_answered = False
        self._accepts_our_key = False
        self._takes_crc = True
        try:
            self.client = _connect(settings, timeout_seconds)
        except (boto.BotoCoreError, ValueError) as error:
            raise PermanentError(
                f"Cannot set up the {role} {settings.url}: {error}", "Check the AWS_* variables."
            ) from error
        self._name = f"{role} {settings.url} at {self.client.meta.endpoint_url}"

    def call(self, request: Callable[..., Result], **fields: Any) -> Result:
        """Run `request`, again if need be. Only Corral's own errors come out."""

        def attempt() -> Result:
            try:
                result = request(**fields)
            except boto.ClientError as error:
                self._has_answered = True
                raise self._answered(error) from error
            except (boto.BotoCoreError, urllib3.exceptions.HTTPError, ResponseParserError) as error:
                raise self._unanswered(error) from error
            self._has_answered = self._accepts_our_key = True
            return result

        return with_retries(attempt, self._deadline)

    def send(self, operation: Callable[..., Result], content: memoryview, **fields: Any) -> Result:
        """Write `content` with a checksum, so that the store refuses it if it arrives changed."""

        def request(**checksum: str) -> Result:
            return operation(Body=_Body(content), **checksum, **fields)

        if self._takes_crc:
            crc = base64.b64encode(crc32(content).to_bytes(4)).decode()
            with suppress(_NotUnderstoodError):
                return self.call(request, ChecksumCRC32=crc)
        self._takes_crc = False  # Every store takes MD5, which costs far more CPU.
        return self.call(request, ContentMD5=_md5(content))

    def _answered(self, error: boto.ClientError) -> Exception:
        code = error.response.get("Error", {}).get("Code", "")
        metadata: Any = error.response.get("ResponseMetadata", {})
        status = metadata.get("HTTPStatusCode", 0)
        what = f"The {self._name} answered {error.operation_name} with {code or status}."
        if code in _MISSING or (status, error.operation_name) == (404, "HeadObject"):
            return MissingError(what, "Something removed it meanwhile. Try again.")
        if code in _FULL or status == 507:
            return PermanentError(f"The {self._name} is full ({code}).", "Free some space.")
        if code in _BAD_KEY:
            wrong = PermanentError(f"The {self._name} rejects the credentials ({code}).", _SET_KEYS)
            # Ceph and its kin give this answer, once, to a part that is sent again after a reset.
            passing = code == "SignatureDoesNotMatch" and self._accepts_our_key
            return RetryableError(wrong, attempts=FEW_ATTEMPTS + 2) if passing else wrong
        if code in _PASSING or status in (408, 429) or (status >= 500 and status != 501):
            wait = metadata.get("HTTPHeaders", {}).get("retry-after", "")
            wait_seconds = int(wait) if wait.isdecimal() else 0
            return RetryableError(
                TransientError(what, "Try again later."), wait_seconds=wait_seconds
            )
        if code == "RequestTimeTooSkewed":
            return PermanentError(what, "Set this machine's clock.")
        if status == 403:
            return PermanentError(what, f"Let this key {self._rights} in the bucket.")
        return _NotUnderstoodError(what, _CHECK_ADDRESS)

    def _unanswered(self, error: Exception) -> Exception:
        if isinstance(error, boto.NoCredentialsError):
            return PermanentError(f"There are no credentials for the {self._name}.", _SET_KEYS)
        lost = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError)
        if isinstance(error, boto.BotoCoreError) and not isinstance(error, lost):
            return PermanentError(f"Cannot use the {self._name}: {error}", _SET_KEYS)
        verb = "Lost the connection to" if self._has_answered else "Cannot reach"
        failure = TransientError(
            f"{verb} the {self._name} ({type(error).__name__}).", _CHECK_ADDRESS
        )
        # An address that has never answered is more likely wrong than restarting.
        return RetryableError(failure, attempts=ATTEMPTS if self._has_answered else FEW_ATTEMPTS)


def fill_from(response: Any, buffer: memoryview) -> None:
    """Read on in an answer. botocore's and urllib3's own `readinto` would copy each byte again."""
    try:
        if response._fp.readinto(buffer) < len(buffer):
            raise ConnectionError("the body ended early")
    except (OSError, HTTPException) as error:
        raise boto.ResponseStreamingError(error=error) from error
    if response._fp.isclosed():
        response.release_conn()


def _connect(settings: StoreSettings, timeout_seconds: float) -> "S3Client":
    session = botocore.session.get_session()
    session.register_component("data_loader", _LOADER)
    if region := settings.region or os.environ.get("AWS_REGION"):
        session.set_config_variable("region", region)  # Also for whatever gives it credentials.
    config = Config(
        connect_timeout=min(10, timeout_seconds),
        read_timeout=timeout_seconds,
        retries={"total_max_attempts": 1},
        parameter_validation=False,
        max_pool_connections=MAX_CONNECTIONS,
        # Many stores reject botocore's checksum trailers, and signing a payload hashes it again on
        # both sides. `S3Session.send` protects the bytes instead.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        s3={"addressing_style": settings.addressing, "payload_signing_enabled": False},
    )
    client = session.create_client(
        "s3",
        session.get_config_variable("region") or "us-east-1",
        endpoint_url=settings.endpoint or None,
        aws_access_key_id=settings.access_key_id.get_secret_value() or None,
        aws_secret_access_key=conceal(settings.secret_access_key.get_secret_value()) or None,
        config=config,
    )
    client.meta.events.register("before-call.s3.DeleteObjects", _use_content_md5)
    return cast("S3Client", client)


def _use_content_md5(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    """botocore now sends a CRC in its place, which older stores do not accept."""
    context.pop("checksum", None)
    params["headers"]["Content-MD5"] = _md5(params["body"])


def _md5(content: bytes | memoryview) -> str:
    return base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()


class _Body(io.RawIOBase):
    """Hands botocore slices of a buffer. Given the buffer itself, it would copy all of it."""

    def __init__(self, content: memoryview) -> None:
        self._content = content
        self._position = 0

    def read(self, size: int = -1) -> Any:
        """Gives more than the 128 KiB that the sender asks for, to spare it rounds of the GIL."""
        chunk = self._content[self._position :][: max(size, 2**20) if size >= 0 else None]
        self._position += len(chunk)
        return chunk

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, len(self._content))[whence]
        return self._position

    def seekable(self) -> bool:
        return True

"""How to reach the Hub and the store. An empty secret means: use the environment's."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import unquote

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from corral.basics.home import default_store
from corral.basics.values import ANY_CASE, Value

_ENDPOINT = re.compile(r"https?://(\[[\da-fA-F:.]+\]|[\w.-]+)(:\d{1,5})?(/[\w./~-]*)?", re.ASCII)
_BUCKET_URL = re.compile(r"s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/(?!\.\.?(/|$))[\w.=-]+)*/?")


def check_endpoint(text: str) -> str:
    text = text.strip().rstrip("/")
    if text and not _ENDPOINT.fullmatch(text):
        raise ValueError("must look like https://host or http://host:port, without credentials")
    return text


EndpointUrl = Annotated[str, AfterValidator(check_endpoint)]


NO_TOKEN = SecretStr("none")
"""As a Hub token: send none, whatever the environment has."""


class HubSettings(Value):
    endpoint: EndpointUrl = ""
    """Empty means HF_ENDPOINT, or else the public Hub."""
    token: SecretStr = SecretStr("")
    """Empty means HF_TOKEN, or else the token that `hf auth login` saved."""


class StoreSettings(Value):
    url: str = ""
    """A folder or `s3://bucket/prefix`. Empty means a folder in CORRAL_HOME."""
    endpoint: EndpointUrl = ""
    """The address of an S3-compatible store. Empty means AWS_ENDPOINT_URL, or else AWS."""
    region: str = Field("", pattern=r"^([A-Za-z0-9][A-Za-z0-9-]{0,62})?$")
    """Empty means AWS_REGION or AWS_DEFAULT_REGION, or else us-east-1."""
    addressing: Annotated[Literal["auto", "path", "virtual"], ANY_CASE] = "auto"
    """Whether the bucket goes in the path or the host name. `auto` is `virtual` only on AWS."""
    access_key_id: SecretStr = SecretStr("")
    """Empty means the usual AWS chain: AWS_ACCESS_KEY_ID, a profile or a role."""
    secret_access_key: SecretStr = SecretStr("")
    buffer_mib: int = Field(128, ge=16, le=65536)
    """Memory for bytes in flight. More of it means more parallel requests."""
    processes: int = Field(0, ge=0, le=64)
    """Processes that move files. 0 means one for every two cores and 64 MiB of buffer."""

    @property
    def folder(self) -> Path | None:
        """Where the store is on this machine. None for a bucket."""
        return None if self.url.startswith("s3://") else Path(self.url or default_store())

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        url = url.strip()
        is_folder = url.startswith("file:///") or not re.match(r"\w+:/|(?i:s3):", url)
        if not (url.isprintable() if is_folder else _BUCKET_URL.fullmatch(url)):
            raise ValueError(
                "must be a folder or s3://bucket/prefix, with a bucket of 3 to 63 lower-case "
                "letters, digits, dots or hyphens, and a prefix without spaces"
            )
        if url and is_folder:  # Settings are stored, and outlive the working directory.
            path = unquote(url.removeprefix("file://")) if url.startswith("file:///") else url
            return str(Path(os.path.expanduser(path)).resolve())  # noqa: PTH111 (it may raise)
        return url

    @model_validator(mode="after")
    def _require_both_keys(self) -> Self:
        if bool(self.access_key_id) != bool(self.secret_access_key):
            raise ValueError("give both access_key_id and secret_access_key, or neither")
        return self

"""How to reach the Hub and the store. An empty secret means: use the environment's."""

from pydantic import SecretStr

from corral.values import Value


class HubSettings(Value):
    endpoint: str = ""
    """Empty means HF_ENDPOINT, or else the public Hub."""
    token: SecretStr = SecretStr("")
    """Empty means HF_TOKEN."""


class StoreSettings(Value):
    url: str = ""
    """A folder or `s3://bucket/prefix`. Empty means a folder in CORRAL_HOME."""
    endpoint: str = ""
    region: str = ""
    access_key_id: SecretStr = SecretStr("")
    secret_access_key: SecretStr = SecretStr("")

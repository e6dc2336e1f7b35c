"""The settings of a `kserve` cluster."""

from corral.values import Value


class KServeSettings(Value):
    replicas: int = 1

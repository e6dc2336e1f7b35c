"""Opening the store that the settings name."""

from corral.basics.clock import Deadline
from corral.spec.settings.storage import StoreSettings
from corral.weights.stores.folder import FolderStore
from corral.weights.stores.store import Store


def open_store(settings: StoreSettings, deadline: Deadline) -> Store:
    if settings.folder:
        return FolderStore(settings.folder)
    from corral.weights.stores.s3 import S3Store  # botocore is slow to import.

    return S3Store(settings, deadline)

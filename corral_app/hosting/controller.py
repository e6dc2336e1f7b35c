"""The controller, as a part of `corral up` and of a worker."""

import threading
from collections.abc import Callable

from corral.basics.errors import TransientError
from corral.controller.loop import controlling
from corral.registry.attempt import SettingsSnapshot
from corral.registry.registry import Registry
from corral.spec.settings.cluster import ClusterSettings
from corral_app.terminal import at_end

_ANNOUNCE_SECONDS = 2
_PREFECT_SECONDS = 120


class ResidentController:
    """It starts before Prefect does, so that after a reboot the engines load meanwhile."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._has_prefect = threading.Event()
        self.is_alive: Callable[[], bool] = at_end.enter_context(
            controlling(registry, self._add_secrets)
        )

    def use_prefect(self) -> None:
        """From now on it reads secrets from the blocks, and emits events."""
        from tasks.runtime.events import announce_servers

        done = threading.Event()

        def announce() -> None:
            while not done.wait(_ANNOUNCE_SECONDS):
                announce_servers(self._registry)

        self._has_prefect.set()
        threading.Thread(target=announce, daemon=True).start()
        at_end.callback(done.set)

    def _add_secrets(self, snapshot: SettingsSnapshot) -> ClusterSettings:
        if not snapshot.secrets:
            return snapshot.settings
        if not self._has_prefect.wait(_PREFECT_SECONDS):
            raise TransientError("Prefect, which has the store's keys, has not started.")
        from blocks.saved import with_secrets

        return with_secrets(snapshot)

"""Tells the stand-ins for KServe and the kubelets when there is anything new to look at."""

import threading
import time
from contextlib import suppress

import httpx

_RESYNC_SECONDS = 2


class Changes:
    """Watches kinds of objects, since listing them at every turn keeps the API server busy."""

    def __init__(self, admin, plurals):
        self._happened, self._closing = threading.Event(), threading.Event()
        self._resync_at = 0
        for plural in plurals:
            threading.Thread(target=self._watch, args=(admin, plural), daemon=True).start()

    def take(self):
        """Whether anything has changed since the last call. Now and then it is true regardless."""
        if not self._happened.is_set() and time.monotonic() < self._resync_at:
            return False
        self._happened.clear()
        self._resync_at = time.monotonic() + _RESYNC_SECONDS
        return True

    def close(self):
        self._closing.set()

    def _watch(self, admin, plural):
        while not self._closing.wait(0.1):
            with suppress(httpx.HTTPError):  # The API server may be restarting.
                for _ in admin.watch(plural):
                    self._happened.set()

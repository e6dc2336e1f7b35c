"""A gateway's copy of the routes and deployed models, which stands while the registry is down."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress

from corral.basics.errors import Failure
from corral.basics.loop import in_thread
from corral.registry.attempt import AddSecrets
from corral.registry.registry import Registry
from corral.routing.snapshot import RoutingSnapshot, read_snapshot
from corral_app.gateway.backend import Backend, identity

REFRESH_SECONDS = 0.5
_PATIENCE_SECONDS = 1.5
_REST_AFTER_READING = 4
_LONGEST_REST_SECONDS = 0.1

log = logging.getLogger("corral.gateway")


class RouteCache:
    def __init__(
        self, registry: Registry, add_secrets: AddSecrets, on_gone: Callable[[str], None]
    ) -> None:
        self.snapshot = RoutingSnapshot()
        self.backends: dict[str, Backend] = {}
        self.is_read = False
        self._registry, self._add_secrets, self._on_gone = registry, add_secrets, on_gone
        self._unopened: asyncio.Queue[Backend] = asyncio.Queue()
        self._closing: set[asyncio.Task[None]] = set()
        self._is_wanted, self._next_read = asyncio.Event(), asyncio.Event()
        self._is_slow = False

    async def look_again(self) -> None:
        """Wait for a reading that begins after now, unless the registry is slow to give one."""
        self._is_wanted.set()
        if not self._is_slow:
            try:
                await asyncio.wait_for(self._next_read.wait(), _PATIENCE_SECONDS)
            except TimeoutError:
                self._is_slow = True

    async def follow(self) -> None:
        is_failing = False
        while True:
            this_read, self._next_read = self._next_read, asyncio.Event()
            self._is_wanted.clear()
            began_at = time.monotonic()
            try:
                self._adopt(await in_thread(read_snapshot, self._registry, self.snapshot))
                is_failing = False
            except Exception as error:
                if not is_failing:
                    log.warning("%s Answering from the last routes.", Failure.of(error).message)
                is_failing = True
            this_read.set()
            self._is_slow = False
            # Or requests for unknown models would have it read without a pause.
            rest = min(_REST_AFTER_READING * (time.monotonic() - began_at), _LONGEST_REST_SECONDS)
            await asyncio.sleep(rest)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_wanted.wait(), REFRESH_SECONDS - rest)

    async def open_ahead(self) -> None:
        """So that a model's first request is quick, and needs neither Prefect nor the store."""
        while True:
            backend = await self._unopened.get()
            if backend is self.backends.get(backend.name):
                with suppress(Exception):  # Its first request tries again, and is told.
                    await backend.open()

    async def aclose(self) -> None:
        self._adopt(RoutingSnapshot())
        await asyncio.gather(*self._closing)

    def _adopt(self, snapshot: RoutingSnapshot) -> None:
        """Requests in flight keep the backend that they began with."""
        earlier, self.backends = self.backends, {}
        routed = {name for route in snapshot.routes.values() for name in route.models}
        for name in sorted(snapshot.models, key=lambda name: name not in routed):
            attempt = snapshot.models[name]
            server = snapshot.servers[server_id := attempt.server_id or ""]
            has_changed = server is not self.snapshot.servers.get(server_id)
            is_asleep, backend = server.state == "asleep", earlier.get(name)
            if backend and attempt is not self.snapshot.models.get(name):
                backend = backend if identity(backend.attempt) == identity(attempt) else None
            if backend and has_changed and is_asleep:
                backend = None  # Hundreds may sleep, and each tokenizer takes tens of megabytes.
            self.backends[name] = (
                earlier.pop(name) if backend else Backend(attempt, self._add_secrets)
            )
            if (has_changed or not backend) and not is_asleep:
                self._unopened.put_nowait(self.backends[name])
            if backend and has_changed:
                self._in_background(backend.keep_only((*server.replicas, server.address)))
        self.snapshot, self.is_read = snapshot, True
        for name, backend in earlier.items():
            self._in_background(self._close(name, backend))

    def _in_background(self, closing: Coroutine[None, None, None]) -> None:
        self._closing.add(task := asyncio.create_task(closing))
        task.add_done_callback(self._closing.discard)

    async def _close(self, name: str, backend: Backend) -> None:
        await backend.close_when_idle()
        if name not in self.backends:
            self._on_gone(name)

"""Noticing edits to the blocks, of which Prefect tells nobody."""

import threading
from contextlib import suppress

from blocks.saved import edition_of_blocks
from blocks.server import prefect_errors
from corral.basics.errors import CorralError
from corral.registry.registry import Registry
from corral_app.terminal import at_end
from flows.check_blocks import check_blocks
from tasks.runtime.policies import follow_all_saved

LOOK_SECONDS = 10


class BlockWatch:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._seen: object = None

    def look(self) -> None:
        """Bring any edits into force. An invalid one gets a failed run, for the UI to show."""
        if (edition := edition_of_blocks()) == self._seen:
            return
        if follow_all_saved(self._registry):
            with prefect_errors():
                check_blocks(return_state=True)
        self._seen = edition


def watch_blocks(registry: Registry) -> None:
    """Until the command ends."""
    watch, ended = BlockWatch(registry), threading.Event()

    def keep_looking() -> None:
        while not ended.wait(LOOK_SECONDS):
            with suppress(CorralError):  # The next look tries again.
                watch.look()

    threading.Thread(target=keep_looking, daemon=True).start()
    at_end.callback(ended.set)

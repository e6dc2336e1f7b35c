"""Reading containers' logs. No state ever depends on them."""

import logging
import re
from collections import Counter
from collections.abc import Callable

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, SupersededError
from corral.clusters.kserve.api import Api, Object

TAIL_SECONDS = 5
_TAIL_LINES = 1000

log = logging.getLogger(__name__)


class LogRelay:
    """Passes on each line once. It asks again and again, because a followed log can stall."""

    def __init__(self, api: Api, container: str, on_line: Callable[[str], None]) -> None:
        self.lines: list[str] = []
        self._api = api
        self._container = container
        self._on_line = on_line
        self._since: dict[str, str] = {}
        self._relayed: Counter[str] = Counter()
        self._has_warned = False

    def catch_up(self, pod: Object, deadline: Deadline) -> None:
        name = pod["metadata"]["name"]
        query = {"container": self._container, "timestamps": "1"}
        query |= {"sinceTime": self._since[name]} if name in self._since else {}
        try:
            entries = self._api.log(name, deadline, **query)
        except SupersededError:
            raise
        except CorralError as error:
            if not self._has_warned:
                log.warning(
                    "The %s container's log cannot be read. %s", self._container, error.message
                )
            self._has_warned = True
            return
        # `sinceTime` has whole seconds, so answers overlap. A line and its time identify it.
        answered: Counter[str] = Counter()
        for entry in entries:
            answered[entry] += 1
            stamp, _, line = entry.partition(" ")
            if stamp[:4].isdigit() and answered[entry] > self._relayed[entry]:
                self._relayed[entry] += 1
                self._since[name] = re.sub(r"\.\d+", "", stamp)
                self.lines.append(line.rstrip())
                self._on_line(line.rstrip())


def log_tail(api: Api, pod: str, container: str, **query: str) -> list[str]:
    if not container:
        return []
    query |= {"container": container, "tailLines": str(_TAIL_LINES)}
    try:
        return api.log(pod, Deadline(TAIL_SECONDS), **query)
    except CorralError as error:
        return [f"(The log cannot be read. {error.message})"]

"""The client of one live adapter on vLLM.

Every request names the adapter by its digest, and vLLM answers 404 to a name that it does not have.
So no other weights can answer, and nothing need track what a replica has loaded: the request that
finds the adapter missing loads it.
"""

import asyncio
import time
from contextlib import suppress
from copy import copy
from itertools import count
from pathlib import Path

from corral.basics.errors import CorralError, PermanentError, TransientError, UnreachableError
from corral.basics.json_bytes import Json
from corral.basics.remedies import Option, Remedy
from corral.engines.engine import OnDocuments
from corral.engines.json_requests import Connection, whole
from corral.engines.silence import SilenceTimeout
from corral.engines.vllm.client import VllmClient

FILES_SECONDS = 30
"""How long a pod may take to fetch the adapter."""
_PAUSE_SECONDS = 0.2
_MOST_LOADS_AT_ONCE = 8
_TIMEOUT_SECONDS = 60
_SAMPLE = "Hello! Could you tell me a story about the sea, and then add 17 and 25 for me, please?"
_MERGE_IT = Remedy("Check the adapter, or submit it with ", Option("merge"), ".")


class AdapterClient(VllmClient):
    def __init__(self, connection: Connection, folder: Path) -> None:
        super().__init__(connection, folder.name)
        self.adapter = folder.name
        self._folder = folder

    async def require_effect(self, base: VllmClient) -> None:
        """Raise unless it scores a text otherwise than its base does.

        vLLM skips weights whose names it cannot place. A busy GPU does not repeat itself exactly,
        so the difference must stand out from that between two of the base's own scores.
        """
        for _ in range(3):
            before, own, after = [
                await it.score(_SAMPLE, _TIMEOUT_SECONDS) for it in (base, self, base)
            ]
            if _distance(own, before) > 3 * _distance(before, after):
                return
        raise PermanentError("The adapter is loaded, but changes nothing in the model.", _MERGE_IT)

    async def unload(self) -> None:
        """Do this before its files go. vLLM reads them again for a name that it still knows, and
        dies if they are gone."""
        with suppress(UnreachableError):  # It does not have it, or is not running.
            await self._send("/v1/unload_lora_adapter", {})

    async def _post(
        self, path: str, body: Json, timeout: SilenceTimeout, on_documents: OnDocuments
    ) -> None:
        ends_at = time.monotonic() + FILES_SECONDS
        for turn in count(1):
            try:
                await super()._post(path, body, copy(timeout), on_documents)
                return
            except UnreachableError as error:
                if _status(error) != 404:
                    raise
                if turn > 2 and time.monotonic() > ends_at:
                    message = "The model server does not have the adapter's files."
                    raise TransientError(message, self.http.remedy) from error
            await asyncio.sleep(_PAUSE_SECONDS * (turn > 2))
            # Behind a service that takes replicas in turn, a steady rhythm could always miss.
            for _ in range(1 + (turn - 1) % _MOST_LOADS_AT_ONCE):
                await self._load()

    async def _load(self) -> None:
        try:
            await self._send("/v1/load_lora_adapter", {"lora_path": str(self._folder)})
        except CorralError as error:
            if error.answer and error.answer.status == 500:
                message = f"vLLM cannot load the adapter: {error.answer.reason.rstrip('.')}."
                raise TransientError(message, _MERGE_IT) from error
            if _status(error) not in (400, 404):  # It has it already, or its files are to come.
                raise

    async def _send(self, path: str, fields: Json) -> None:
        body = {"lora_name": self.adapter, **fields}
        async with self.http.post(path, body, SilenceTimeout(_TIMEOUT_SECONDS)) as chunks:
            await whole(chunks)


def _status(error: CorralError) -> int | None:
    return error.answer.status if error.answer else None


def _distance(ours: list[float], theirs: list[float]) -> float:
    return sum(abs(a - b) for a, b in zip(ours, theirs, strict=False))

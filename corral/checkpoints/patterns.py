"""An adapter's settings for single modules. Their keys are a stranger's regular expressions."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Generic, TypeVar

import regex

from corral.basics.errors import RefusedError
from corral.sources.pinned import abridged

MAX_CPU_SECONDS = 3.0
_MAX_CHARACTERS = 1000
_MAX_REPEATS = 1000
_REMEDY = "Name the modules plainly in adapter_config.json."

Setting = TypeVar("Setting")


class Patterns(Generic[Setting]):
    def __init__(self, settings: Mapping[str, Setting], where: str) -> None:
        self._where = where
        self._seconds_left = MAX_CPU_SECONDS
        self._settings = [(self._compile(key), setting) for key, setting in settings.items()]

    def get(self, module: str, default: Setting) -> Setting:
        """By the first key that matches all of `module`, or all of it after some dot."""
        for pattern, setting in self._settings:
            with self._counting_time():
                if pattern.match(module, timeout=self._seconds_left):
                    return setting
        return default

    def _compile(self, key: str) -> regex.Pattern[str]:
        """`regex` can time a match out, but it unrolls counted repeats as it compiles."""
        pattern = rf"(.*\.)?({key})$"
        try:
            if len(key) > _MAX_CHARACTERS or re.search(r"\(\?[\w-]*x", key):
                raise ValueError("it is too long, or verbose")
            if math.prod(int(n) or 1 for n in re.findall(r"\{(\d+)", key)) > _MAX_REPEATS:
                raise ValueError("it repeats too much")
            with self._counting_time():
                re.compile(pattern)  # PEFT knows only this dialect.
                return regex.compile(pattern)
        except (re.error, regex.error, ValueError, OverflowError, RecursionError) as error:
            message = f"{self._where} has the unusable key {abridged([key])}: {error}."
            raise RefusedError(message, _REMEDY) from error

    @contextmanager
    def _counting_time(self) -> Iterator[None]:
        began = time.thread_time()
        try:
            yield
            self._seconds_left -= time.thread_time() - began
            if self._seconds_left <= 0:
                raise TimeoutError
        except TimeoutError as error:
            message = f"{self._where} takes more than {MAX_CPU_SECONDS:g} s to match."
            raise RefusedError(message, _REMEDY) from error

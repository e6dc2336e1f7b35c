"""Rendering a repository's Jinja2 template, which is untrusted code.

Jinja2's sandbox keeps a template away from Python's internals, but not from looping for ever or
filling memory. So child processes, with limits on both, render them. Each is this very file, run
as a script, and ends when its parent does.
"""

import atexit
import json
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

import orjson

from corral.basics.redaction import without_secrets

MAX_CPU_SECONDS = 2
MAX_MEMORY_BYTES = 512 * 1024**2
MAX_CHARACTERS = 2_000_000
TOO_SLOW = f"it ran for more than {MAX_CPU_SECONDS} s"
_SLOW_SECONDS = 0.02
_LONG_CHAT_BYTES = 32 * 1024
_MOST_IDLE = 4


class TemplateError(Exception):
    """Why a template gave no text."""


class _Pool:
    """Gives each rendering a child of its own, so that none waits for another."""

    def __init__(self, niceness: int) -> None:
        self._command = [sys.executable, "-P", __file__, str(niceness)]
        self._idle: list[subprocess.Popen[bytes]] = []
        atexit.register(self._stop_all)
        os.register_at_fork(after_in_child=self._idle.clear)

    def ask(self, question: bytes) -> Any:
        child = self._take()
        assert child.stdin and child.stdout
        line = b""
        try:
            child.stdin.write(question + b"\n")
            child.stdin.flush()
            line = child.stdout.readline()
        finally:
            if line and len(self._idle) < _MOST_IDLE:
                self._idle.append(child)
            else:  # An answer that is still on its way must not go to the next.
                _stop(child)
        return json.loads(line) if line else {"error": TOO_SLOW, "is_slow": True}

    def _take(self) -> subprocess.Popen[bytes]:
        with suppress(IndexError):
            while (child := self._idle.pop()).poll() is not None:
                _stop(child)
            return child
        environment, pipe = without_secrets(os.environ), subprocess.PIPE
        return subprocess.Popen(self._command, env=environment, stdin=pipe, stdout=pipe)

    def _stop_all(self) -> None:
        while self._idle:
            _stop(self._idle.pop())


def _stop(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    child.communicate()


_usual, _patient = _Pool(niceness=0), _Pool(niceness=19)
_slow_templates: set[int] = set()


def render(template: str, variables: Mapping[str, Any]) -> str:
    return _ask(template, variables)


def variables_of(template: str) -> set[str]:
    """Those that it reads. Finding them computes its constants, which is no safer."""
    return set(_ask(template, None).split())


def _ask(template: str, variables: Mapping[str, Any] | None) -> str:
    """A long chat, and a template that was slow the last time, get the CPU that others leave."""
    key = hash(template)
    question = orjson.dumps([template.encode(errors="replace").decode(), variables])
    is_heavy = key in _slow_templates or len(question) - len(template) > _LONG_CHAT_BYTES
    answer = (_patient if is_heavy else _usual).ask(question)
    (_slow_templates.add if answer["is_slow"] else _slow_templates.discard)(key)
    if "error" in answer:
        raise TemplateError(answer["error"])
    return str(answer["text"])


def _serve() -> None:
    from jinja2.meta import find_undeclared_variables
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def raise_exception(message: str) -> NoReturn:
        raise TemplateError(message)

    # The dialect that transformers defines and templates are written for.
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(
        value, **{"ensure_ascii": False, **options}
    )
    environment.globals["raise_exception"] = raise_exception
    environment.globals["strftime_now"] = lambda form: datetime.now().astimezone().strftime(form)
    compiled = lru_cache(maxsize=64)(environment.from_string)

    os.nice(int(sys.argv[1]))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    for line in sys.stdin.buffer:
        template, variables = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)  # Its signal ends the process.
        began_at = time.process_time()
        try:
            program = compiled(template)
            began_at = time.process_time()
            if variables is None:
                text = " ".join(find_undeclared_variables(environment.parse(template)))
            else:
                text = program.render(variables)
            if len(text) > MAX_CHARACTERS:
                raise MemoryError
            answer = {"text": text.encode(errors="replace").decode()}
        except MemoryError:
            answer = {"error": "it takes too much memory"}
        except Exception as error:
            answer = {"error": str(error)[:300]}
        is_slow = time.process_time() - began_at > _SLOW_SECONDS
        print(json.dumps({**answer, "is_slow": is_slow}), flush=True)


if __name__ == "__main__":
    _serve()

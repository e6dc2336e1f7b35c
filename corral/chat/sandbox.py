"""Rendering a repository's Jinja2 template, which is untrusted code.

Jinja2's sandbox keeps a template away from Python's internals, but not from looping for ever or
filling memory. So one child process, with limits on both, renders them all. It is this very
file, run as a script, and it ends when its parent does.
"""

import atexit
import json
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

MAX_CPU_SECONDS = 2
MAX_MEMORY_BYTES = 512 * 1024**2
MAX_CHARACTERS = 2_000_000


class TemplateError(Exception):
    """Why a template gave no text."""


class _Sandbox:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        atexit.register(self._stop)

    def render(self, template: str, variables: Mapping[str, Any]) -> str:
        with self._lock:
            try:
                answer = self._ask(json.dumps([template, variables]).encode())
            except BaseException:  # An answer that is still on its way must not go to the next.
                self._stop()
                raise
        if "error" in answer:
            raise TemplateError(answer["error"])
        return str(answer["text"])

    def _ask(self, question: bytes) -> Any:
        if self._child is None or self._child.poll() is not None:
            self._child = subprocess.Popen(
                [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        assert self._child.stdin and self._child.stdout
        self._child.stdin.write(question + b"\n")
        self._child.stdin.flush()
        if not (line := self._child.stdout.readline()):
            raise TemplateError(f"it ran for more than {MAX_CPU_SECONDS} s")
        return json.loads(line)

    def _stop(self) -> None:
        if child := self._child:
            self._child = None
            child.kill()
            child.communicate()


def _serve() -> None:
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

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    for line in sys.stdin:
        template, variables = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)  # Its signal ends the process.
        try:
            text = compiled(template).render(variables)
            if len(text) > MAX_CHARACTERS:
                raise MemoryError
            answer = {"text": text.encode(errors="replace").decode()}
        except MemoryError:
            answer = {"error": "it takes too much memory"}
        except Exception as error:
            answer = {"error": str(error)[:300]}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve()
else:
    render = _Sandbox().render

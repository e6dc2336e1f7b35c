"""Keeping long-lived parts running until Ctrl-C."""

import socket
import threading
import time
from collections.abc import Callable, Mapping

import uvicorn
from fastapi import FastAPI

from corral.basics.errors import PermanentError
from corral_app.terminal import at_end, err


def start_api(listener: socket.socket, app: FastAPI) -> threading.Thread:
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=10))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    at_end.callback(thread.join, 15)
    at_end.callback(setattr, server, "should_exit", True)
    return thread


def supervise(parts: Mapping[str, Callable[[], bool]], remedy: str) -> None:
    """`parts` says of each whether it lives. If one dies the command fails, to be restarted."""
    try:
        while not (dead := [name for name, lives in parts.items() if not lives()]):
            time.sleep(0.5)
    except KeyboardInterrupt:
        err.print("\nStopping. Deployed models go on serving; `corral list` shows them.")
        return
    raise PermanentError(f"The {dead[0]} stopped by itself.", remedy)

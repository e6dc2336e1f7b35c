"""Keeping long-lived parts running until Ctrl-C."""

import gc
import resource
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping

import uvicorn
from fastapi import FastAPI

from corral.basics.errors import PermanentError
from corral_app.hosting.http_protocol import BoundedProtocol
from corral_app.terminal import at_end, err

DRAIN_SECONDS = 60
_OBJECTS_BETWEEN_COLLECTIONS = 5000
_KEEP_ALIVE_SECONDS = 75  # Longer than clients and load balancers keep an idle connection.


def create_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        loop="uvloop",
        http=BoundedProtocol,
        log_config=None,
        access_log=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    return uvicorn.Server(config)


def start_api(listener: socket.socket, app: FastAPI) -> threading.Thread:
    """When the command ends, it takes no new request, and finishes those that it has."""
    # Connections inherit this. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)  # A stream takes two.
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # A collection stops every request, so keep each short: often, and not over what was imported.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    sys.setswitchinterval(0.001)  # Nor may a thread that writes a long prompt hold them for long.
    server = create_server(app)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    at_end.callback(thread.join, DRAIN_SECONDS + 10)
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

"""The process that hosts Corral's own Prefect server.

It is handed a listening socket, so there is no race for the port. It ends when its standard
input closes, so it cannot outlive the command that started it, even after SIGKILL.
"""

import socket
import sys
import threading

import uvicorn
from prefect.server.api.server import create_app

from corral_app.hosting.busy_retry import retrying_when_busy


def main(descriptor: int, with_ui: bool) -> None:
    app = retrying_when_busy(create_app(ephemeral=not with_ui, final=True))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))

    def end_with_parent() -> None:
        sys.stdin.read()
        server.should_exit = True

    threading.Thread(target=end_with_parent, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    main(int(sys.argv[1]), with_ui=sys.argv[2] == "ui")

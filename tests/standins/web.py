"""What the stand-in Hub and the fault proxy share: a threaded server and a list of faults."""

import fcntl
import re
import socket
import ssl
import struct
import sys
import termios
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.programs import wait_until
from tests.standins.serving import start_serving, stop_serving


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def start(self, status, length, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": length, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def answer(self, status, body=b"", headers=None):
        self.start(status, len(body), headers)
        if self.command != "HEAD":
            self.wfile.write(body)

    def reset(self):
        """Once all that was written has arrived, since a reset discards the rest."""
        wait_until(lambda: not any(fcntl.ioctl(self.connection, termios.TIOCOUTQ, bytes(4))))
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.close_connection = True

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """Calls `handle(request)` for every request, on a free loopback port.

    With `certificate`, which is its file and its key's, it speaks TLS.
    """

    request_queue_size = 256

    def __init__(self, handle, certificate=None):
        verbs = ("GET", "HEAD", "PUT", "POST", "PATCH", "DELETE")
        methods = {f"do_{verb}": lambda request: handle(request) for verb in verbs}
        super().__init__(("127.0.0.1", 0), type("Handler", (Handler,), methods))
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        start_serving(self)

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):  # Clients hang up on purpose.
            super().handle_error(request, address)

    def close(self):
        stop_serving(self)


@dataclass
class Fault:
    kind: str | int
    on: str
    times: float
    after: int
    options: dict = field(default_factory=dict)
    hits: int = 0


class Faults:
    def __init__(self):
        self._faults = []
        self._lock = threading.Lock()

    def add(self, kind, on="", times=1, after=0, **options):
        """Spoil `times` requests that match the pattern `on`, once `after` of them have passed."""
        self._faults.append(Fault(kind, on, times, after, options))
        return self._faults[-1]

    def clear(self):
        self._faults.clear()

    def take(self, request_line):
        with self._lock:
            for fault in self._faults:
                if fault.hits < fault.times and re.search(fault.on, request_line):
                    fault.after -= 1
                    if fault.after < 0:
                        fault.hits += 1
                        return fault
        return None

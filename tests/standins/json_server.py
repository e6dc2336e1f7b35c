"""What the stand-ins for model servers, reward models and judges share."""

import json
import socket
import socketserver
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.standins.serving import start_serving, stop_serving


class Call(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    @property
    def disable_nagle_algorithm(self):
        return self.server.address_family == socket.AF_INET

    def do_GET(self):
        page = self.server.page(self.path)
        self.send(page or {"detail": "Not Found"}, 200 if page else 404)

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(self.body)
        with self.server.slots:
            self.server.answer(self)

    def send(self, document, status=200):
        content = (document if isinstance(document, str) else json.dumps(document)).encode()
        self._begin(status, "application/json", "Content-Length", len(content))
        self.wfile.write(content)

    def stream(self, parts):
        self._begin(200, "text/event-stream", "Transfer-Encoding", "chunked")
        for part in parts:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part.encode()), part.encode()))
        self.wfile.write(b"0\r\n\r\n")

    def hang_up(self):
        self.close_connection = True

    def log_message(self, *_):
        pass

    def _begin(self, status, content_type, *framing):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Set-Cookie", "session=never-show-this")
        self.send_header(*framing)
        self.end_headers()


class JsonServer(ThreadingHTTPServer):
    """Serves `answer(call)` on loopback, from a thread for the length of a `with` block.

    A `port` that is a path makes it listen on a Unix socket instead.
    """

    request_queue_size = 256

    def __init__(self, port=0, slots=10_000):
        is_path = isinstance(port, str)
        self.address_family = socket.AF_UNIX if is_path else socket.AF_INET
        super().__init__(port if is_path else ("127.0.0.1", port), Call)
        self.url = f"unix:{port}" if is_path else f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.slots = threading.Semaphore(slots)
        self.closing = threading.Event()

    def server_bind(self):
        socketserver.TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def page(self, path):
        return {"status": "ok"} if path == "/health" else None

    def __enter__(self):
        start_serving(self)
        return self

    def __exit__(self, *_):
        self.closing.set()
        stop_serving(self)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

"""A proxy that puts faults between an S3 client and a real store.

`proxy.faults.add(kind, on=pattern)` spoils requests. The pattern is searched in lines such as
`PUT /bucket/key?partNumber=2&uploadId=...`, and a server-side copy starts with `COPY`. A kind is a
status (with `code=` or `body=`), or: reset, silence, flip, lose-answer, cut-answer, flip-answer,
demand-md5, or call (with `action=`, which runs before the request is passed on).
"""

import http.client
import re
import threading
from contextlib import closing

from tests.standins.web import Faults, Server


class FaultProxy:
    def __init__(self, upstream_url, certificate=None):
        self.faults = Faults()
        self.requests = []
        self.bytes_received = 0
        self.last_body = b""
        self._upstream = upstream_url.removeprefix("http://")
        self._closing = threading.Event()
        self._server = Server(self._handle, certificate)
        self.url = self._server.url

    def close(self):
        self._closing.set()
        self._server.close()

    def count(self, pattern):
        return sum(bool(re.search(pattern, line)) for line in self.requests)

    def _handle(self, request):
        verb = "COPY" if "x-amz-copy-source" in request.headers else request.command
        self.requests.append(line := f"{verb} {request.path}")
        fault = self.faults.take(line)
        kind = fault and fault.kind
        length = int(request.headers["Content-Length"] or 0)
        body = request.rfile.read(length // 2 if kind == "reset" else length)
        self.bytes_received += len(body)
        self.last_body = body
        if kind == "silence":
            self._closing.wait()
        if kind in ("reset", "silence") or len(body) < length:
            return request.reset()
        if isinstance(kind, int):
            return request.answer(kind, fault.options.get("body") or _error(fault.options["code"]))
        if kind == "demand-md5" and "Content-MD5" not in request.headers:
            return request.answer(400, _error("MissingContentMD5"))
        if kind == "demand-md5" and "checksum" in " ".join(request.headers).lower():
            return request.answer(501, _error("NotImplemented"))
        if kind == "flip":
            body = bytes([body[0] ^ 1]) + body[1:]
        if kind == "call":
            fault.options["action"]()
        answer, content = self._forward(request, body)
        if kind == "lose-answer":
            return request.reset()
        headers = {name: value for name, value in answer.getheaders() if name not in _HOP_BY_HOP}
        if kind == "cut-answer":
            request.start(answer.status, len(content), headers)
            request.wfile.write(content[: len(content) // 2])
            return request.reset()
        if kind == "flip-answer":
            content = content[:-1] + bytes([content[-1] ^ 1])
        return request.answer(answer.status, content, headers)

    def _forward(self, request, body):
        # Host is passed on as it came, since the signature covers it.
        headers = {name: value for name, value in request.headers.items() if name != "Expect"}
        with closing(http.client.HTTPConnection(self._upstream, timeout=60)) as connection:
            connection.request(request.command, request.path, body, headers)
            answer = connection.getresponse()
            return answer, answer.read()


_HOP_BY_HOP = ("Connection", "Transfer-Encoding")


def _error(code):
    return f"<Error><Code>{code}</Code><Message>An injected fault</Message></Error>".encode()

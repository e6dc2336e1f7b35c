"""Stands between Corral and the real API server, and spoils the requests that it is told to.

Patterns are searched in `METHOD /path?query`. A kind is a status, or `lose-reply`.
"""

import json
import ssl

import httpx

from tests.standins.web import Faults, Server


class ApiProxy:
    def __init__(self, control_plane):
        self.faults = Faults()
        context = ssl.create_default_context(cafile=control_plane.certificate)
        self._client = httpx.Client(base_url=control_plane.url, verify=context, timeout=60)
        self._server = Server(self._handle)
        self.url = self._server.url

    def close(self):
        self._server.close()
        self._client.close()

    def _handle(self, request):
        body = request.rfile.read(int(request.headers["Content-Length"] or 0))
        fault = self.faults.take(f"{request.command} {request.path}")
        if fault and isinstance(fault.kind, int):
            status = {"kind": "Status", "message": fault.options.get("message", "not now")}
            headers = {"Set-Cookie": "session=never-show-this", **fault.options.get("headers", {})}
            return request.answer(fault.kind, json.dumps(status).encode(), headers)
        headers = {name: request.headers[name] or "" for name in ("Authorization", "Content-Type")}
        reply = self._client.request(request.command, request.path, content=body, headers=headers)
        return request.reset() if fault else request.answer(reply.status_code, reply.content)

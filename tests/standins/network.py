"""A cluster's network, on loopback: who is at which address, and three ways to get there.

Kubernetes refuses a loopback address for a pod, so pods get addresses that exist only in
`Network.routes`. Nothing ever dials one.
"""

import contextlib
import re
import select
import socket
import socketserver

from tests.standins.serving import start_serving, stop_serving


class Network:
    def __init__(self, tunnel):
        self.routes = {}
        """From `address:port`, or an ingress's host name, to a port on loopback."""
        self.published = set()
        """The host names that the ingress knows."""
        self._servers = []
        tunnel.unlink(missing_ok=True)
        self._listen(socketserver.ThreadingUnixStreamServer, str(tunnel), self._tunnel)
        self.ingress_url = self._listen_on_loopback(self._ingress)

    def expose(self, host):
        """A URL that leads to `host` with no name to resolve, as a cluster IP does."""
        return self._listen_on_loopback(lambda client: self._join(client, host))

    def close(self):
        self.routes.clear()
        for server in self._servers:
            stop_serving(server)

    def _tunnel(self, client):
        address = client.recv(4096).split()[1].decode()
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        self._join(client, address)

    def _ingress(self, client):
        host = re.search(rb"(?im)^host: (\S+)", client.recv(4096, socket.MSG_PEEK))
        if host and host[1].decode() in self.published:
            self._join(client, host[1].decode())

    def _join(self, client, address):
        if not (port := self.routes.get(address)):
            return
        with socket.create_connection(("127.0.0.1", port)) as server:
            other = {client: server, server: client}
            while True:
                for side in select.select(list(other), [], [])[0]:
                    if not (data := side.recv(65536)):
                        return
                    other[side].sendall(data)

    def _listen_on_loopback(self, handle):
        _, port = self._listen(socketserver.ThreadingTCPServer, ("127.0.0.1", 0), handle)
        return f"http://127.0.0.1:{port}"

    def _listen(self, kind, address, handle):
        def handler(client, *_):
            with contextlib.suppress(OSError):
                handle(client)

        class Server(kind):
            daemon_threads = True
            request_queue_size = 128

        server = Server(address, handler)
        start_serving(server)
        self._servers.append(server)
        return server.server_address

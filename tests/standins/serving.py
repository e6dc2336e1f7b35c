"""Running one of the standard library's servers in a thread that sleeps until it is called."""

import socket
import threading


def start_serving(server):
    """By default the thread polls for its end, and so keeps taking the interpreter's lock."""
    threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()


def stop_serving(server):
    if server.socket.fileno() >= 0:
        server.socket.shutdown(socket.SHUT_RDWR)  # Wakes the thread.
        server.shutdown()
        server.server_close()

"""Giving a command a Prefect server: the user's, that of `corral up`, or one for the moment.

Prefect reads its settings when it is imported, so import it only after `connect()`.
"""

import importlib
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import httpx
from filelock import FileLock, Timeout

from corral.basics.clock import Deadline
from corral.basics.errors import ConflictError, CorralError, PermanentError, RefusedError
from corral.basics.home import home, is_nearly_full, make_home
from corral_app import credentials
from corral_app.credentials import PREFECT_PASSWORD
from corral_app.terminal import at_end, err

START_SECONDS = 300
_HOST = sys.executable, "-m", "corral_app.hosting.prefect_host"
_QUIET = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",  # The UI has Prefect's own log.
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}
# The schedules alone make 800 runs a day. The registry keeps each submission's record and log.
_PRUNING = {
    "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
    "PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD": str(30 * 86400),
}


def known_url() -> str | None:
    """The address of a server that is already there."""
    return os.environ.get("PREFECT_API_URL") or _url_of_up()


def require_no_other_up() -> None:
    if url := _url_of_up():
        raise ConflictError(
            f"`corral up` is already running for {home()}, at {url.removesuffix('/api')}.",
            "Use that one, or set CORRAL_HOME to another folder.",
        )


def may_have_blocks() -> bool:
    """False means that no server need be started to learn that nothing is saved."""
    return bool(known_url()) or _path("has-blocks").exists()


def note_saved_blocks() -> None:
    _make_folder()
    _path("has-blocks").touch()


@cache
def connect() -> None:
    """Make Prefect usable until the command ends."""
    if known_url():
        use_if_known()
        from blocks.server import require_answer

        require_answer()
    else:
        err.print("Starting Prefect for this command...", style="dim")
        _host(listen(0, "--port"), f"admin:{secrets.token_urlsafe(32)}", with_ui=False)


def connect_if_possible() -> bool:
    """For work that must be done without Prefect too. Either way, Prefect may then be imported."""
    try:
        if not is_nearly_full():
            connect()
            return True
    except CorralError as error:
        err.print(f"{error.message} Going on without it.", style="yellow")
    use_if_known()
    return False


def use_if_known() -> bool:
    """Let Prefect be imported, without asking or starting a server. False if none is known."""
    url, of_up = known_url(), _url_of_up()
    if of_up and (url or "").rstrip("/").replace("//localhost:", "//127.0.0.1:") == of_up:
        _use(of_up, credentials.kept(PREFECT_PASSWORD))  # No other server is ever sent it.
    else:
        _use(url or "http://127.0.0.1:0/api")  # With no address, Prefect would start a server.
    return bool(url)


def host_for_all(listener: socket.socket) -> subprocess.Popen[bytes]:
    """Start the server of `corral up`, with UI and scheduler, for other commands to find."""
    password, _ = credentials.find_or_make(PREFECT_PASSWORD, prefix="admin:")
    if not password.isascii():
        raise RefusedError(
            "Prefect cannot check a password that is not ASCII.", f"Change {PREFECT_PASSWORD}."
        )
    server = _host(listener, password, with_ui=True)
    require_no_other_up()
    if password != credentials.kept(PREFECT_PASSWORD):  # Commands in other shells need it too.
        credentials.keep(PREFECT_PASSWORD, password)
        at_end.callback(credentials.file_of(PREFECT_PASSWORD).unlink, missing_ok=True)
    _path("address").write_text(os.environ["PREFECT_API_URL"])
    at_end.enter_context(FileLock(_path("up.lock")).acquire(timeout=10))
    note_saved_blocks()
    return server


def _url_of_up() -> str | None:
    """The address counts only while its writer holds the lock, so a stale one is harmless."""
    if not _path("address").exists():
        return None
    try:
        with FileLock(_path("up.lock")).acquire(timeout=0.1):  # Outwaits another such look.
            return None
    except Timeout:
        return _path("address").read_text()


def _use(url: str, password: str = "") -> None:
    # Prefect passes SIGTERM on after its hooks. As Ctrl-C, it lets the rest unwind too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ["PREFECT_API_URL"] = url
    if password:  # The worker and its runs inherit it, and the redactor reads it there.
        os.environ["PREFECT_API_AUTH_STRING"] = password
    for name, value in {"PREFECT_HOME": str(_path()), **_QUIET}.items():
        os.environ.setdefault(name, value)
    with suppress(OSError):
        make_home()
        Path(os.environ["PREFECT_HOME"]).mkdir(parents=True, exist_ok=True, mode=0o700)


def listen(port: int, option: str, host: str = "127.0.0.1") -> socket.socket:
    try:
        return socket.create_server((host, port), backlog=1024)
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise RefusedError(
            f"Cannot listen on port {port} of {host}: {cause}.", f"Choose another with {option}."
        ) from error


def _host(listener: socket.socket, password: str, *, with_ui: bool) -> subprocess.Popen[bytes]:
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    _use(url, password)
    _make_folder()
    log_path, mode = _path("server.log"), "ui" if with_ui else "bare"
    # One start at a time: two must not migrate Prefect's database at once.
    with log_path.open("ab") as log, FileLock(_path("start.lock")):
        with listener:
            server = subprocess.Popen(
                [*_HOST, str(listener.fileno()), mode],
                env={**_PRUNING, **os.environ, **_server_settings(url, password)},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # Cleanup after Ctrl-C still needs it.
            )
        at_end.callback(_stop, server)
        importlib.import_module("prefect.flows")  # Takes seconds, so do it while the server starts.
        _wait_for(server, url, log_path)
    at_end.callback(flush)
    return server


def _server_settings(url: str, password: str) -> dict[str, str]:
    return {
        PREFECT_PASSWORD: password,
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
        # Leases kept in memory would stay taken after a restart.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": (
            "prefect.server.concurrency.lease_storage.filesystem"
        ),
        "PREFECT_SERVER_UI_API_URL": url,
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(_path("ui")),
    }


def _wait_for(server: subprocess.Popen[bytes], url: str, log_path: Path) -> None:
    deadline = Deadline(START_SECONDS, remedy=f"See {log_path}.")
    while server.poll() is None:
        with suppress(httpx.HTTPError):
            httpx.get(f"{url}/health", timeout=5, trust_env=False).raise_for_status()
            return
        deadline.sleep(0.1, "the Prefect server to start")
    tail = log_path.read_text(errors="replace").splitlines()[-5:]
    raise PermanentError("The Prefect server did not start.", f"See {log_path}.", tail)


def flush() -> None:
    """Prefect sends logs and task runs in the background, and would do so after we stop."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    logging.getLogger("EventsWorker").setLevel(logging.ERROR)  # It warns that it is draining.
    APILogWorker.drain_all(timeout=30)
    EventsWorker.drain_all(timeout=30)


def _stop(server: subprocess.Popen[bytes]) -> None:
    try:
        server.communicate(timeout=20)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()


def _make_folder() -> None:
    """Prefect's database holds the blocks' secrets, and the key to them."""
    make_home()
    _path().mkdir(exist_ok=True, mode=0o700)
    _path().chmod(0o700)


def _path(name: str = "") -> Path:
    return home() / "prefect" / name

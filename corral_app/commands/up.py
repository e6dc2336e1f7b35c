"""Commands that run until they are stopped."""

import os
import signal
import threading
from typing import Annotated

from cyclopts import Parameter, validators

from corral.basics.errors import RefusedError
from corral.basics.home import home
from corral.basics.text_tables import Row, Section
from corral.registry.attempt import SettingsSnapshot
from corral.registry.registry import Registry
from corral.registry.routes import RouteChange
from corral.spec.settings.cluster import ClusterSettings
from corral_app import credentials
from corral_app.hosting.prefect_server import (
    connect,
    host_for_all,
    known_url,
    listen,
    require_no_other_up,
    use_if_known,
)
from corral_app.terminal import at_end, err, print_parts

Rate = Annotated[
    float,
    Parameter(
        help="The API's rate limit, outside /v1.", validator=validators.Number(gt=0, lte=1e6)
    ),
]


def up(
    *, port: int = 4200, api_port: int = 8080, requests_per_second: Rate = 50, registry: Registry
) -> None:
    """Run the console, the HTTP API, Prefect and a worker on this machine, until Ctrl-C.

    It also restarts, wakes and scales model servers. With PREFECT_API_URL set, it uses that server
    instead of starting one.

    Args:
        port: The port of Prefect's UI and API.
        api_port: The port of Corral's console and API.
    """
    require_no_other_up()
    api_listener = at_end.enter_context(listen(api_port, "--api-port"))
    from corral_app.hosting.controller import ResidentController

    controller = ResidentController(registry)
    parts, sign_in = {"controller": controller.is_alive}, list[Row]()
    if os.environ.get("PREFECT_API_URL"):
        connect()
    else:
        listener = listen(port, "--port")
        err.print("Starting the Prefect server...", style="dim")
        server = host_for_all(listener)
        parts["Prefect server"] = lambda: server.poll() is None
        sign_in = [("Its password", f"in {credentials.file_of(credentials.PREFECT_PASSWORD)}")]
    from corral_app.api.app import create_app
    from corral_app.api.gate import Credentials
    from corral_app.hosting.block_watch import watch_blocks
    from corral_app.hosting.deployments import register
    from corral_app.hosting.services import start_api, supervise
    from corral_app.hosting.worker import start_worker

    token, token_at = credentials.find_or_make(credentials.TOKEN)
    secret, secret_at = credentials.find_or_make(credentials.WEBHOOK_SECRET)
    err.print("Registering the blocks and deployments...", style="dim")
    register(registry)
    watch_blocks(registry)
    controller.use_prefect()
    log_path = home() / "prefect" / "worker.log"
    log_path.parent.mkdir(parents=True, exist_ok=True)
    worker = start_worker(registry, at_end.enter_context(log_path.open("wb")))
    app = create_app(registry, Credentials(token, secret), requests_per_second)
    api = start_api(api_listener, app)
    ui = os.environ["PREFECT_API_URL"].rstrip("/").removesuffix("/api")
    addresses: list[Row] = [
        ("Prefect UI", f"{ui}/v2/deployments?limit=25"),  # All on one page, which it remembers.
        *sign_in,
        ("Webhook secret", f"in {secret_at}"),
    ]
    print_parts(
        Section("Corral is up", (), addresses),
        f"\nOpen http://127.0.0.1:{api_listener.getsockname()[1]} with the token in {token_at}",
    )
    err.print("That is the console and the API, and it leads to all the rest. Ctrl-C stops.")
    parts |= {"worker": lambda: worker.poll() is None, "API": api.is_alive}
    supervise(parts, f"See the logs in {log_path.parent}.")


def worker(*, registry: Registry) -> None:
    """Register the deployments with the server at PREFECT_API_URL, and run their flows.

    It also restarts, wakes and scales model servers. SIGTERM puts the runs in progress back in the
    queue, for the next worker. Ctrl-C fails them.
    """
    _connect_to_existing()
    from corral_app.hosting.block_watch import watch_blocks
    from corral_app.hosting.controller import ResidentController
    from corral_app.hosting.deployments import register
    from corral_app.hosting.services import supervise
    from corral_app.hosting.worker import start_worker

    terminated = threading.Event()

    def on_sigterm(*_: object) -> None:
        terminated.set()
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, on_sigterm)
    register(registry)
    watch_blocks(registry)
    controller = ResidentController(registry)
    controller.use_prefect()
    process = start_worker(registry, None, will_restart=terminated.is_set)
    parts = {"worker": lambda: process.poll() is None, "controller": controller.is_alive}
    supervise(parts, "See its last lines, above.")


def api(
    *, host: str = "127.0.0.1", port: int = 8080, requests_per_second: Rate = 50, registry: Registry
) -> None:
    """Serve the HTTP API and the console alone. It needs PREFECT_API_URL and CORRAL_API_TOKEN.

    Args:
        host: The address to listen on.
        port: The port to listen on.
    """
    secrets = credentials.require_token(), credentials.from_environment(credentials.WEBHOOK_SECRET)
    listener = at_end.enter_context(listen(port, "--port", host))
    _connect_to_existing()
    err.print(f"This is the installation {registry.installation}.")
    from corral_app.api.app import create_app
    from corral_app.api.gate import Credentials
    from corral_app.hosting.services import start_api, supervise

    thread = start_api(listener, create_app(registry, Credentials(*secrets), requests_per_second))
    err.print(f"Corral's console and API are at http://{host}:{listener.getsockname()[1]}")
    supervise({"API": thread.is_alive}, "See its last lines, above.")


def gateway(*, host: str = "127.0.0.1", port: int = 8000, registry: Registry) -> None:
    """Serve OpenAI's API alone, for the routes and the deployed models.

    It needs only the registry, and any number can run. SIGTERM lets replies in progress finish.

    Args:
        host: The address to listen on.
        port: The port to listen on.
    """
    listener = at_end.enter_context(listen(port, "--port", host))
    has_prefect = use_if_known()
    err.print(f"This is the installation {registry.installation}.")
    from corral_app.api.gateway_app import create_gateway_app
    from corral_app.gateway.gateway import Gateway
    from corral_app.hosting.services import start_api, supervise

    # Prefect would double the process's memory, so it is imported only if it comes to be needed.
    def add_secrets(snapshot: SettingsSnapshot) -> ClusterSettings:
        if not snapshot.secrets:
            return snapshot.settings
        from blocks.saved import with_secrets

        return with_secrets(snapshot)

    def announce(change: RouteChange) -> None:
        if has_prefect:
            from tasks.runtime.events import announce_route

            announce_route(registry, change)

    token, token_at = credentials.find_or_make(credentials.TOKEN)
    app = create_gateway_app(Gateway(registry, add_secrets, announce), token)
    thread = start_api(listener, app)
    url = f"http://{host}:{listener.getsockname()[1]}/v1"
    err.print(f"The gateway is at {url}, and its key is in {token_at}", soft_wrap=True)
    supervise({"gateway": thread.is_alive}, "See its last lines, above.")


def _connect_to_existing() -> None:
    if not known_url():
        raise RefusedError(
            "PREFECT_API_URL is not set.", "Set it, or run everything here with `corral up`."
        )
    connect()

"""Reaching a model: inside the cluster, through its ingress, or through the API server."""

import ssl
from urllib.parse import urlsplit

from corral.clusters.kserve.api import Api, Kind, runs_in_cluster
from corral.engines.engine import Endpoint
from corral.engines.json_requests import Connection
from corral.spec.settings.kserve import KServeSettings


def uses_proxy(settings: KServeSettings) -> bool:
    """Decided by each process, so that a laptop can chat with what a worker pod deployed."""
    if settings.access == "auto":
        return not runs_in_cluster(settings)
    return settings.access == "proxy"


def connection_to(api: Api, endpoint: Endpoint) -> Connection:
    if uses_proxy(api.settings):
        return _through_api_server(api, endpoint.model)
    if api.settings.access == "ingress":
        host = {"Host": urlsplit(endpoint.url).netloc}
        return Connection.outside(api.settings.ingress_url or endpoint.url, host)
    return Connection(endpoint.url)


def _through_api_server(api: Api, name: str) -> Connection:
    configuration = api.configuration

    def credentials() -> dict[str, str]:
        token = configuration.auth_settings().get("BearerToken")  # It renews one that has expired.
        return {"Authorization": token["value"]} if token else {}

    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    if not configuration.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    path = api.path(Kind("Service", "services"), f"{name}-predictor:80/proxy")
    url, server_name = configuration.host + path, configuration.tls_server_name or None
    return Connection(url, credentials, configuration.proxy or None, context, server_name)

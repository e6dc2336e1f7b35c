"""Reaching a model: inside the cluster, through its ingress, or through the API server."""

import ssl
from urllib.parse import urlsplit

from corral.clusters.kserve.api import POD, Api, Kind, runs_in_cluster
from corral.engines.engine import Endpoint
from corral.engines.json_requests import Connection
from corral.spec.settings.kserve import KServeSettings

_SERVICE = Kind("Service", "services")


def uses_proxy(settings: KServeSettings) -> bool:
    """Decided by each process, so that a laptop can chat with what a worker pod deployed."""
    if settings.access == "auto":
        return not runs_in_cluster(settings)
    return settings.access == "proxy"


def connection_to(api: Api, endpoint: Endpoint) -> Connection:
    if uses_proxy(api.settings):
        target = api.path(_SERVICE, f"{endpoint.model}-predictor:80")
        if endpoint.is_direct:
            target = api.path(POD, f"{endpoint.replica}:{urlsplit(endpoint.url).port}")
        return _through_api_server(api, target)
    if api.settings.access == "ingress":
        host = {"Host": urlsplit(endpoint.url).netloc}
        return Connection.outside(api.settings.ingress_url or endpoint.url, host)
    return Connection(endpoint.url)


def _through_api_server(api: Api, target: str) -> Connection:
    configuration = api.configuration

    def credentials() -> dict[str, str]:
        token = configuration.auth_settings().get("BearerToken")  # It renews one that has expired.
        return {"Authorization": token["value"]} if token else {}

    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    if not configuration.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    url, server_name = f"{configuration.host}{target}/proxy", configuration.tls_server_name or None
    return Connection(url, credentials, configuration.proxy or None, context, server_name)

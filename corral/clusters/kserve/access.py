"""Reaching a model: inside the cluster, through its ingress, or through the API server."""

import ssl

import httpx

from corral.clusters.kserve.api import Api, Kind, runs_in_cluster
from corral.engines.engine import Endpoint, Engine
from corral.engines.vllm import VllmEngine
from corral.spec.settings.kserve import KServeSettings

_UNLIMITED = httpx.Limits(max_connections=None, max_keepalive_connections=None)


def uses_proxy(settings: KServeSettings) -> bool:
    """Decided by each process, so that a laptop can chat with what a worker pod deployed."""
    if settings.access == "auto":
        return not runs_in_cluster(settings)
    return settings.access == "proxy"


def open_engine(api: Api, endpoint: Endpoint) -> Engine:
    if uses_proxy(api.settings):
        client = _through_api_server(api, endpoint.model)
    elif api.settings.access == "ingress":
        client = httpx.Client(
            base_url=api.settings.ingress_url or endpoint.url,
            headers={"Host": httpx.URL(endpoint.url).netloc.decode()},
            limits=_UNLIMITED,
        )
    else:
        client = httpx.Client(base_url=endpoint.url, limits=_UNLIMITED, trust_env=False)
    return VllmEngine(client, endpoint.model)


def _through_api_server(api: Api, name: str) -> httpx.Client:
    configuration = api.configuration

    def authorize(request: httpx.Request) -> httpx.Request:
        # Asked for each time, because tokens expire and the client then renews them.
        if token := configuration.auth_settings().get("BearerToken"):
            request.headers["Authorization"] = token["value"]
        if configuration.tls_server_name:
            request.extensions["sni_hostname"] = configuration.tls_server_name
        return request

    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    if not configuration.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    path = api.path(Kind("Service", "services"), f"{name}-predictor:80/proxy")
    return httpx.Client(
        base_url=configuration.host + path,
        auth=authorize,
        verify=context,
        proxy=configuration.proxy,
        limits=_UNLIMITED,
        trust_env=False,
    )

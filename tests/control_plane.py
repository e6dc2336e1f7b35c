"""A real Kubernetes control plane on loopback: etcd, API server, controllers and scheduler."""

import os
import secrets
import ssl
import subprocess
from pathlib import Path

import httpx
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.programs import free_port, program, wait_until

VERSION = "1.34"
CRD = os.environ.get("CORRAL_TEST_KSERVE_CRD") or (
    Path(__file__).parent / "data" / "inferenceservice-crd.yaml"
)
# Go's idle threads spin, and its collector is eager. Both take CPU from the tests.
_THRIFTY_GO = {"GOMAXPROCS": "1", "GOGC": "400"}
_GROUPS = {
    "jobs": "apis/batch/v1",
    "deployments": "apis/apps/v1",
    "replicasets": "apis/apps/v1",
    "horizontalpodautoscalers": "apis/autoscaling/v2",
    "inferenceservices": "apis/serving.kserve.io/v1beta1",
}


class Admin:
    """One namespace with all rights, for the stand-ins and for tests to look behind Corral."""

    def __init__(self, client, namespace):
        self.namespace = namespace
        self._client = client

    def list(self, plural, selector=""):
        return self._call("GET", plural, params={"labelSelector": selector})["items"]

    def get(self, plural, name):
        return self._call("GET", plural, name, absent=(404,))

    def create(self, plural, body):
        return self._call("POST", plural, json=body, params={"fieldValidation": "Strict"})

    def patch(self, plural, name, changes):
        headers = {"Content-Type": "application/merge-patch+json"}
        return self._call("PATCH", plural, name, (404, 409), json=changes, headers=headers)

    def delete(self, plural, name="", **options):
        """Without a name, deletes them all."""
        options = {"propagationPolicy": "Background", **options}
        return self._call("DELETE", plural, name, (404, 409), json=options)

    def watch(self, plural):
        """Yields at each change, until the API server hangs up."""
        options = {"params": {"watch": "true"}, "timeout": None}
        with self._client.stream("GET", self._path(plural), **options) as response:
            yield from response.iter_raw()

    def _path(self, plural, name=""):
        scope = "" if plural == "nodes" else f"namespaces/{self.namespace}/"
        return f"{_GROUPS.get(plural, 'api/v1')}/{scope}{plural}/{name}".rstrip("/")

    def _call(self, method, plural, name="", absent=(), **options):
        response = self._client.request(method, self._path(plural, name), **options)
        if response.status_code in absent:
            return None
        if response.is_error:
            raise httpx.HTTPStatusError(response.text, request=response.request, response=response)
        return response.json()


class ControlPlane:
    def __init__(self, folder):
        self.folder = folder
        self.url = f"https://127.0.0.1:{free_port()}"
        self.certificate = folder / "apiserver.crt"
        self.certificate_key = folder / "apiserver.key"
        # The API server reaches nodes and pods only through this socket: see standins/network.py.
        self.tunnel = folder / "tunnel.sock"
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        self._token = secrets.token_hex(16)
        self._admin_kubeconfig = self.kubeconfig(folder / "admin.yaml", self._token)
        self._processes = {}
        self._client = None

    def start(self):
        self._write_configuration()
        peer_url = f"http://127.0.0.1:{free_port()}"
        self._spawn(
            program("etcd", "etcd"),
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
            "--backend-batch-interval=2s",
        )
        self.start_api_server()
        # The garbage collector looks for new kinds only twice a minute, so the CRD goes first.
        self.kubectl("create", "--validate=false", "-f", CRD)
        wait_until(lambda: self._answers(_GROUPS["inferenceservices"]))
        shared = f"--kubeconfig={self._admin_kubeconfig}", "--leader-elect=false", "--secure-port=0"
        self._spawn(
            _server("kube-controller-manager"),
            "--controllers=job,deployment,replicaset,garbagecollector,resourcequota",
            *shared,
        )
        self._spawn(_server("kube-scheduler"), *shared)

    def stop(self):
        for name in reversed(list(self._processes)):
            self._kill(name)

    def start_api_server(self):
        key = self.folder / "accounts.key"
        self._spawn(
            _server("kube-apiserver"),
            f"--etcd-servers={self._etcd_url}",
            f"--cert-dir={self.folder}",
            f"--secure-port={httpx.URL(self.url).port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=198.19.0.0/16",
            "--authorization-mode=RBAC",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer={self.url}",
            f"--egress-selector-config-file={self.folder / 'egress.yaml'}",
            "--disable-admission-plugins=TaintNodesByCondition",
            "--enable-priority-and-fairness=false",
        )
        wait_until(lambda: self._answers("readyz"))

    def stop_api_server(self):
        """As a crash would. Everything is still there after `start_api_server`."""
        self._kill("kube-apiserver")

    def admin(self, namespace):
        return Admin(self._client, namespace)

    def kubectl(self, *arguments):
        kubectl = program("kubectl", f"kubernetes-client={VERSION}")
        options = f"--kubeconfig={self._admin_kubeconfig}", f"--cache-dir={self.folder / 'cache'}"
        result = subprocess.run([kubectl, *options, *arguments], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def kubeconfig(self, path, token, server=None):
        cluster = {"server": server or self.url, "certificate-authority": str(self.certificate)}
        document = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path.write_text(yaml.safe_dump(document))
        return path

    def _write_configuration(self):
        (self.folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        (self.folder / "accounts.key").write_bytes(
            ec.generate_private_key(ec.SECP256R1()).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.TraditionalOpenSSL,
                serialization.NoEncryption(),
            )
        )
        transport = {"uds": {"udsName": str(self.tunnel)}}
        connection = {"proxyProtocol": "HTTPConnect", "transport": transport}
        egress = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        }
        (self.folder / "egress.yaml").write_text(yaml.safe_dump(egress))

    def _answers(self, path):
        for name, process in self._processes.items():
            assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-3000:]
        try:
            self._client = self._client or httpx.Client(
                base_url=self.url,
                headers={"Authorization": f"Bearer {self._token}"},
                verify=ssl.create_default_context(cafile=self.certificate),
                timeout=60,
            )
            return self._client.get(path).is_success
        except (OSError, httpx.TransportError):  # It writes its certificate as it starts.
            return False

    def _spawn(self, executable, *arguments):
        with (self.folder / f"{executable.name}.log").open("a") as log:
            self._processes[executable.name] = subprocess.Popen(
                [executable, *arguments], stdout=log, stderr=log, env=_THRIFTY_GO
            )

    def _kill(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()


def _server(name):
    return program(name, f"kubernetes-server={VERSION}")

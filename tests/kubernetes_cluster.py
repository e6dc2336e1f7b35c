"""One test's Kubernetes: the real control plane, the stand-ins for nodes and KServe, and MinIO."""

import math
import shutil
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import yaml

from corral.basics.documents import merged
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.kserve import KServeSettings
from tests.fixtures.minio import CREDENTIALS
from tests.programs import wait_until
from tests.standins import kserve
from tests.standins.api_proxy import ApiProxy
from tests.standins.network import Network
from tests.standins.node import Node

NAMESPACE = "models"
DEFAULTS = KServeSettings()
VLLM = [sys.executable, "-m", "tests.standins.vllm"]
_WORKLOADS = (
    *("inferenceservices", "jobs", "deployments", "replicasets"),
    *("horizontalpodautoscalers", "services", "endpoints"),
)
_SET_UP = ("resourcequotas", "limitranges", "secrets", "configmaps")


def script(source):
    """A command for an image that ignores its arguments."""
    return sys.executable, "-u", "-c", f"import os, sys, time\n{source}"


class KubernetesCluster:
    """Corral gets the rights that ops/base ships, and no others. `admin` has them all."""

    def __init__(self, control_plane, changes, token, bucket):
        self.control_plane, self.token, self.bucket = control_plane, token, bucket
        self.admin = control_plane.admin(NAMESPACE)
        self.folder = Path(tempfile.mkdtemp(prefix="node"))  # Short: servers put sockets in it.
        self.kubeconfig = control_plane.kubeconfig(self.folder / "kubeconfig", token)
        self.network = Network(control_plane.tunnel)
        self.images = {}
        self.run_as_corral(sys.executable, "-m", "corral_app")
        self.run_as_vllm(*VLLM)
        certificate = control_plane.certificate, control_plane.certificate_key
        self.node = Node(self.admin, self.network, self.images, self.folder, certificate)
        self.controller = kserve.Controller(self.admin, self.network)
        self._create_secrets()
        self._front, self._changes = None, changes
        self._closing, self._turn = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._reconcile, daemon=True)
        self._thread.start()

    def run_as_corral(self, *command):
        self.images[DEFAULTS.image] = {"corral": command}

    def run_as_vllm(self, *command):
        image = {"vllm": command, "true": ["true"], "sh": ["sh"]}
        self.images[DEFAULTS.nvidia_image] = self.images[DEFAULTS.amd_image] = image

    def document(self, vendor="nvidia", **changes):
        """A cluster file's content."""
        base = {
            "name": vendor,
            "kind": "kserve",
            "namespace": NAMESPACE,
            "gpu": {"vendor": vendor, "memory_gib": 140, "per_node": 8},
            "store": {"url": self.bucket.url, "endpoint": self.bucket.endpoint},
            "kserve": {"kubeconfig": str(self.kubeconfig), "poll_seconds": 0.1},
        }
        return merged(base, changes)

    def settings(self, vendor="nvidia", **changes):
        return ClusterSettings(**self.document(vendor, **changes))

    def file(self, vendor="nvidia", **changes):
        path = self.folder / f"{vendor}.yaml"
        path.write_text(yaml.safe_dump(self.document(vendor, **changes)))
        return path

    def contents(self):
        """All that runs in the namespace, as `plural/name`."""
        return [
            f"{plural}/{found['metadata']['name']}"
            for plural in (*_WORKLOADS, "pods")
            for found in self.admin.list(plural)
        ]

    def set_quota(self, **hard):
        """Names are written with underscores for dots."""
        spec = {"hard": {name.replace("_", "."): str(value) for name, value in hard.items()}}
        self.admin.create("resourcequotas", {"metadata": {"name": "ours"}, "spec": spec})
        wait_until(lambda: self.admin.get("resourcequotas", "ours")["status"].get("used"))

    def running(self, container):
        return [pod for pod in self.node.running() if pod.container == container]

    def hold_upload(self, hub):
        """The Job gets no weights until the event that this returns is set. Preflight does."""
        released = threading.Event()

        def hold():
            if self.running("uploader"):
                released.wait(600)

        hub.faults.add("call", on="file model.safetensors", times=math.inf, action=hold)
        return released

    def has_fetched(self, name):
        return any(self.folder.glob(f"*/weights/{name}"))

    def faults(self):
        """Puts a proxy between Corral and the API server. Call it before Corral connects."""
        self._front = ApiProxy(self.control_plane)
        self.control_plane.kubeconfig(self.kubeconfig, self.token, self._front.url)
        return self._front.faults

    @contextmanager
    def frozen(self):
        """The nodes and KServe do nothing meanwhile, though running pods carry on."""
        with self._turn:
            yield

    def close(self):
        self._closing.set()
        self._thread.join()
        self.node.close()
        self.network.close()
        if self._front:
            self._front.close()
        shutil.rmtree(self.folder)

        def is_swept():
            for plural in (*_WORKLOADS, *_SET_UP):
                self.admin.delete(plural)
            self.controller.reconcile()  # It lifts its finalizer.
            self.admin.delete("pods", gracePeriodSeconds=0)
            return not self.contents()

        wait_until(is_swept)

    def _create_secrets(self):
        for name in (DEFAULTS.store_secret, DEFAULTS.reader_secret):
            self.admin.create("secrets", {"metadata": {"name": name}, "stringData": CREDENTIALS})

    def _reconcile(self):
        while not self._closing.wait(0.1):
            # Like the real ones, they wait out an API server that is restarting.
            with self._turn, suppress(httpx.HTTPError):
                if self._changes.take():
                    self.controller.reconcile()
                    self.node.list_pods()
                self.node.reconcile()

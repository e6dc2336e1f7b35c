"""Stands in for the kubelets: runs each pod's own command and environment as a process.

All pods share this machine, so mount paths become folders, the container's port becomes a free
one, and 0.0.0.0 becomes loopback. An image is a mapping from a command to what runs in its place.
`MOUNTS` tells a process those folders, for a path that comes in a request.
"""

import base64
import contextlib
import itertools
import json
import os
import re
import signal
import ssl
import subprocess
import threading
from collections import defaultdict
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx
import psutil
from kubernetes.utils import parse_quantity

from tests.programs import free_port
from tests.standins.serving import start_serving, stop_serving

KUBELET = "127.0.0.1", 10250
_GPU_LABELS = {"nvidia": "nvidia.com/gpu.present", "amd": "feature.node.kubernetes.io/amd-gpu"}
# What an image would bring, and what this machine needs to reach the Hub.
_INHERITED = re.compile(
    r"PATH|PYTHONPATH|OMP_.*|SSL_.*|HF_HUB_.*|AWS_EC2_.*|DO_NOT_.*|(?i:.*proxy)"
)
_addresses = (f"198.18.{n // 250}.{n % 250 + 1}" for n in itertools.count())


def register_nodes(admin):
    """A node without GPUs, and a tainted one with eight for each vendor."""
    for vendor in ("cpu", *_GPU_LABELS):
        room = {"cpu": "256", "memory": "2Ti", "ephemeral-storage": "8Ti", "pods": "100"}
        node = {"metadata": {"name": vendor}}
        if vendor in _GPU_LABELS:
            room[f"{vendor}.com/gpu"] = "8"
            node["metadata"]["labels"] = {_GPU_LABELS[vendor]: "true"}
            node["spec"] = {"taints": [{"key": f"{vendor}.com/gpu", "effect": "NoSchedule"}]}
        node["status"] = {
            "capacity": room,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": KUBELET[0]}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": KUBELET[1]}},
        }
        admin.create("nodes", node)


class Node:
    def __init__(self, admin, network, images, folder, certificate):
        self.admin, self.network, self.images, self.folder = admin, network, images, folder
        self.pods = {}
        """Every pod that was ever here, by name."""
        self.runs_sidecars = False
        """Off, it spares each model server a second interpreter."""
        self._manifests = []
        self._kubelet = ThreadingHTTPServer(("127.0.0.1", 0), _LogRequest)
        self._kubelet.pods = self.pods
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate)
        self._kubelet.socket = context.wrap_socket(self._kubelet.socket, server_side=True)
        network.routes["{}:{}".format(*KUBELET)] = self._kubelet.server_port
        start_serving(self._kubelet)

    def list_pods(self):
        self._manifests = self.admin.list("pods")

    def reconcile(self):
        """Tends the pods that it last listed."""
        for manifest in self._manifests:
            name = manifest["metadata"]["name"]
            if "nodeName" not in manifest["spec"]:
                continue
            pod = self.pods[name] = self.pods.get(name) or Pod(self, manifest)
            if "deletionTimestamp" not in manifest["metadata"]:
                pod.advance()
            elif pod.terminate():
                self.admin.delete("pods", name, gracePeriodSeconds=0)

    def running(self):
        return [pod for pod in self.pods.values() if pod.process and pod.process.poll() is None]

    def close(self):
        for pod in self.pods.values():
            pod.end_sidecars()
        for pod in self.running():
            pod.kill()
            pod.process.wait()
        stop_serving(self._kubelet)


class Pod:
    """Its containers run one after another: the init containers, then the main one. Any others
    start with that, and have no status."""

    def __init__(self, node, manifest):
        self.node, self.spec, self.name = node, manifest["spec"], manifest["metadata"]["name"]
        self.uid, self.labels = manifest["metadata"]["uid"], manifest["metadata"].get("labels", {})
        self.address, self.port = next(_addresses), free_port()
        self.process, self.sidecars = None, []
        self.logs = defaultdict(list)
        """For each container, the lines of each of its runs."""
        self._containers = [*self.spec.get("initContainers", []), self.spec["containers"][0]]
        self._statuses = [
            {"name": each["name"], "image": each["image"], "imageID": "", "ready": False}
            | {"restartCount": 0, "state": {"waiting": {"reason": "PodInitializing"}}}
            for each in self._containers
        ]
        self._step, self._phase, self._backoff_ticks = 0, "Pending", 0
        self._out_of_memory = self._terminating = False
        self._reported = None

    def advance(self):
        if self._phase in ("Pending", "Running"):
            container, status = self._containers[self._step], self._statuses[self._step]
            if self._backoff_ticks:
                self._backoff_ticks -= 1
            elif self.process is None:
                self._start(container, status)
            elif self.process.poll() is None:
                self._watch(container, status)
            else:
                self._ended(status)
        self._report()

    @property
    def container(self):
        """The name of the one whose turn it is."""
        return self._containers[self._step]["name"]

    def terminate(self):
        """True once its process is gone."""
        self.end_sidecars()
        if self.process and self.process.poll() is None:
            if not self._terminating:
                self.signal(signal.SIGTERM)
                self.signal(signal.SIGCONT)  # A frozen one is spared its whole grace period.
            self._terminating = True
            return False
        return True

    def end_sidecars(self):
        while self.sidecars:
            (sidecar := self.sidecars.pop()).kill()
            sidecar.wait()

    def signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        """The whole container, with the children that have left its process group."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self.process.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
        self.signal(signal.SIGKILL)

    def _start(self, container, status):
        if not self._mount_config_maps():
            return
        if container["image"] not in self.node.images:
            message = f'failed to pull image "{container["image"]}": not found'
            status["state"] = {"waiting": {"reason": "ErrImagePull", "message": message}}
            return
        try:
            environment = self._environment(container)
        except LookupError as error:
            waiting = {"reason": "CreateContainerConfigError", "message": error.args[0]}
            status["state"] = {"waiting": waiting}
            return
        self.process, self._reader = self._run(container, environment)
        status.update(state={"running": {}}, restartCount=len(self.logs[container["name"]]) - 1)
        if container is self._containers[-1]:
            self._phase = "Running"
            if self.node.runs_sidecars and not self.sidecars:
                others = self.spec["containers"][1:]
                self.sidecars = [self._run(it, self._environment(it))[0] for it in others]

    def _run(self, container, environment):
        command, *arguments = (
            self._localize(_expand(word, environment), container)
            for word in container["command"] + container.get("args", [])
        )
        mounts = container.get("volumeMounts", [])
        process = subprocess.Popen(
            [*self.node.images[container["image"]][command], *arguments],
            env={name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
            | {name: self._localize(value, container) for name, value in environment.items()}
            | {"MOUNTS": json.dumps({it["mountPath"]: str(self._folder_of(it)) for it in mounts})},
            cwd=self._folder_of({"name": "workdir"}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        runs = self.logs[container["name"]]
        runs.append([])
        reader = threading.Thread(target=_record, args=(process, runs[-1]), daemon=True)
        reader.start()
        return process, reader

    def _mount_config_maps(self):
        """A volume that cannot be mounted holds up every container, and only an event says so."""
        for volume in self.spec.get("volumes", []):
            if not (source := volume.get("configMap")):
                continue
            if not (found := self.node.admin.get("configmaps", source["name"])):
                self._warn(
                    "FailedMount",
                    f'MountVolume.SetUp failed for volume "{volume["name"]}" : '
                    f'configmap "{source["name"]}" not found',
                )
                return False
            for item in source["items"]:
                (self._folder_of(volume) / item["path"]).write_text(found["data"][item["key"]])
        return True

    def _warn(self, reason, message):
        if not self.node.admin.get("events", self.name):
            about = {"kind": "Pod", "namespace": self.node.admin.namespace, "uid": self.uid}
            event = {"type": "Warning", "reason": reason, "message": message}
            named = {"metadata": {"name": self.name}, "involvedObject": about | {"name": self.name}}
            self.node.admin.create("events", event | named)

    def _folder_of(self, volume):
        folder = self.node.folder / self.address / volume["name"]
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _watch(self, container, status):
        limit = container.get("resources", {}).get("limits", {}).get("memory")
        if limit and psutil.Process(self.process.pid).memory_info().rss > parse_quantity(limit):
            self._out_of_memory = True
            self.kill()
        probe = container.get("readinessProbe", {}).get("httpGet")
        if probe and not status["ready"]:
            self.node.network.routes[f"{self.address}:{probe['port']}"] = self.port
            with contextlib.suppress(httpx.TransportError):
                url = f"http://127.0.0.1:{self.port}{probe['path']}"
                status["ready"] = httpx.get(url, verify=False).is_success

    def _ended(self, status):
        self.signal(signal.SIGKILL)  # A container's children end with it.
        self._reader.join()
        code = self.process.returncode
        reason = "OOMKilled" if self._out_of_memory else "Error" if code else "Completed"
        ended = {"terminated": {"exitCode": 128 - code if code < 0 else code, "reason": reason}}
        self.process, self._out_of_memory = None, False
        status.update(state=ended, ready=False)
        if code == 0 and status is not self._statuses[-1]:
            self._step += 1
        elif self.spec["restartPolicy"] == "Never":
            self._phase = "Failed" if code else "Succeeded"
        else:
            status.update(state={"waiting": {"reason": "CrashLoopBackOff"}}, lastState=ended)
            self._backoff_ticks = 5 * 4 ** status["restartCount"]

    def _report(self):
        ready = str(self._statuses[-1]["ready"])
        status = {
            "phase": self._phase,
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "conditions": [{"type": "Ready", "status": ready}],
            "initContainerStatuses": self._statuses[:-1],
            "containerStatuses": self._statuses[-1:],
        }
        if repr(status) != self._reported:
            self.node.admin.patch("pods", f"{self.name}/status", {"status": status})
            self._reported = repr(status)

    def _environment(self, container):
        environment = {}
        for variable in container.get("env", []):
            if "valueFrom" not in variable:
                environment[variable["name"]] = _expand(variable.get("value", ""), environment)
                continue
            if variable["valueFrom"].get("fieldRef", {}).get("fieldPath") == "metadata.namespace":
                environment[variable["name"]] = self.node.admin.namespace
                continue
            reference = variable["valueFrom"]["secretKeyRef"]
            secret = self.node.admin.get("secrets", reference["name"]) or {}
            if value := secret.get("data", {}).get(reference["key"]):
                environment[variable["name"]] = base64.b64decode(value).decode()
            elif not reference.get("optional"):
                raise LookupError(f'secret "{reference["name"]}" not found')
        return environment

    def _localize(self, word, container):
        for mount in container.get("volumeMounts", []):
            if f"{word}/".startswith(f"{mount['mountPath']}/"):
                return f"{self._folder_of(mount)}{word.removeprefix(mount['mountPath'])}"
        for port in self.spec["containers"][0].get("ports", []):
            word = word.replace(f"--port={port['containerPort']}", f"--port={self.port}")
        return word.replace("0.0.0.0", "127.0.0.1")


def _expand(word, environment):
    """Kubernetes replaces `$(NAME)` with a variable, and `$$` with a dollar sign."""
    return re.sub(
        r"\$\$|\$\((\w+)\)", lambda at: environment.get(at[1], at[0]) if at[1] else "$", word
    )


def _record(process, lines):
    with process.stdout:
        for line in process.stdout:
            lines.append((datetime.now(UTC), line))


class _LogRequest(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        *_, name, container = url.path.split("/")
        runs = self.server.pods[name].logs[container] if name in self.server.pods else []
        if not runs:
            self.send_error(400, "The container is waiting to start")
            return
        # While a container waits to restart, its "previous" run is also its latest.
        running = self.server.pods[name].process is not None
        lines = runs[-2] if query.get("previous") and running and len(runs) > 1 else runs[-1]
        since = datetime.fromisoformat(query.get("sinceTime", "1970-01-01T00:00:00Z"))
        stamp = "%Y-%m-%dT%H:%M:%S.%f000Z " if query.get("timestamps") else ""
        lines = [at.strftime(stamp).encode() + line for at, line in list(lines) if at >= since]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"".join(lines[-int(query.get("tailLines", 0)) :]))

    def log_message(self, *_):
        pass

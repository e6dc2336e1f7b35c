"""Stands in for KServe's controller: an InferenceService becomes a Deployment and a Service.

It follows KServe 0.20's standard mode, including the ways in which that mode's status misleads.
"""

import copy
import sys

import httpx

INITIALIZER_IMAGE = "kserve/storage-initializer:v0.20.0"
_DOWNLOAD = "import sys, kserve_storage; kserve_storage.Storage.download(*sys.argv[1:])"
INITIALIZER = {"initializer": [sys.executable, "-c", _DOWNLOAD]}
_POD_LABEL = "serving.kserve.io/inferenceservice"
_PREFIX = "serving.kserve.io/"


class Controller:
    def __init__(self, admin, network):
        self.admin, self.network = admin, network
        self._addresses = {}

    def reconcile(self):
        for service in self.admin.list("inferenceservices"):
            if "deletionTimestamp" not in service["metadata"]:
                status = self._reconcile(service)
                if status != service.get("status"):
                    name = f"{service['metadata']['name']}/status"
                    self.admin.patch("inferenceservices", name, {"status": status})

    def _reconcile(self, service):
        name = service["metadata"]["name"]
        deployment = self.admin.get("deployments", f"{name}-predictor")
        if deployment is None:
            try:
                deployment = self.admin.create("deployments", self._deployment(service))
            except httpx.HTTPStatusError as error:
                if error.response.status_code not in (400, 422):
                    raise
                message = error.response.json()["message"]
                failure = {"reason": "InvalidPredictorSpec", "message": message}
                model = {"transitionStatus": "InvalidSpec", "lastFailureInfo": failure}
                return {"modelStatus": model}
        pods = self.admin.list("pods", f"{_POD_LABEL}={name}")
        host = f"{name}-{self.admin.namespace}.kserve.test"
        self._route(service, host, pods)
        return _status(service, deployment, pods) | {
            "url": f"http://{host}",
            "address": {"url": self._addresses[host]},
        }

    def _deployment(self, service):
        metadata = _child(service)
        pod = copy.deepcopy(service["spec"]["predictor"])
        replicas = pod.pop("minReplicas", 1)
        pod.pop("maxReplicas", None)
        server = pod["containers"][0]
        literals = {each["name"]: each.get("value") for each in server.get("env", [])}
        if server["name"] == "kserve-container" and (uri := literals.get("STORAGE_URI")):
            mount = {"name": "provision", "mountPath": "/mnt/models"}
            server.setdefault("volumeMounts", []).append(mount | {"readOnly": True})
            pod.setdefault("volumes", []).append({"name": "provision", "emptyDir": {}})
            initializer = {
                "name": "storage-initializer",
                "image": INITIALIZER_IMAGE,
                "command": ["initializer"],
                "args": [uri, "/mnt/models"],
                "env": self._credentials(pod.get("serviceAccountName", "default")),
                "volumeMounts": [mount],
                "securityContext": server.get("securityContext"),
            }
            pod["initContainers"] = [initializer]
        template = {"metadata": {"labels": metadata["labels"]}, "spec": pod}
        selector = {"matchLabels": {_POD_LABEL: service["metadata"]["name"]}}
        spec = {"replicas": replicas, "selector": selector, "template": template}
        return {"metadata": metadata, "spec": spec}

    def _credentials(self, account_name):
        """The initializer knows only what the secrets of the pod's account say."""
        variables = []
        for listed in (self.admin.get("serviceaccounts", account_name) or {}).get("secrets", []):
            if secret := self.admin.get("secrets", listed["name"]):
                variables += [
                    {"name": key, "valueFrom": {"secretKeyRef": listed | {"key": key}}}
                    for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
                ]
                notes = secret["metadata"]["annotations"]
                scheme = "http" if notes.get(f"{_PREFIX}s3-usehttps") == "0" else "https"
                literals = {
                    "AWS_ENDPOINT_URL": f"{scheme}://{notes[f'{_PREFIX}s3-endpoint']}",
                    "AWS_DEFAULT_REGION": notes.get(f"{_PREFIX}s3-region"),
                    "S3_USER_VIRTUAL_BUCKET": notes.get(f"{_PREFIX}s3-usevirtualbucket"),
                }
                variables += [{"name": k, "value": v} for k, v in literals.items() if v]
        # With no endpoint, the real initializer would go to AWS.
        return variables or [{"name": "AWS_ENDPOINT_URL", "value": self.network.ingress_url}]

    def _route(self, service, host, pods):
        metadata = _child(service)
        port = service["spec"]["predictor"]["containers"][0]["ports"][0]["containerPort"]
        if not self.admin.get("services", metadata["name"]):
            spec = {"ports": [{"name": "http", "port": 80, "targetPort": port}]}
            self.admin.create("services", {"metadata": metadata, "spec": spec})
        if not (endpoints := self.admin.get("endpoints", metadata["name"])):
            endpoints = self.admin.create("endpoints", {"metadata": metadata})
        if host not in self._addresses:
            self._addresses[host] = self.network.expose(host)
        addresses = [
            {"ip": pod["status"]["podIP"], "targetRef": _reference(pod)}
            for pod in pods
            if any(each["ready"] for each in pod["status"].get("containerStatuses", []))
        ]
        ports = [{"name": "http", "port": port, "protocol": "TCP"}]
        subsets = [{"addresses": addresses, "ports": ports}] if addresses else None
        if subsets != endpoints.get("subsets"):
            self.admin.patch("endpoints", metadata["name"], {"subsets": subsets})
        first = addresses[0]["ip"] if addresses else None
        self.network.routes[host] = self.network.routes.get(f"{first}:{port}")


def _status(service, deployment, pods):
    conditions = {each["type"]: each for each in deployment["status"].get("conditions", [])}
    available = conditions.get("Available", {})
    cause = conditions.get("ReplicaFailure", available)
    ready = {"status": available.get("status", "Unknown"), "message": cause.get("message", "")}
    model = service.get("status", {}).get("modelStatus", {})
    model = model | {"transitionStatus": "UpToDate" if ready["status"] == "True" else "InProgress"}
    for pod in pods:
        for container in pod["status"].get("containerStatuses", []):
            if container["state"].get("waiting", {}).get("reason") == "CrashLoopBackOff":
                model["transitionStatus"] = "BlockedByFailedLoad"
                model["lastFailureInfo"] = {"reason": "ModelLoadFailed"}
    return {
        "conditions": [ready | {"type": kind} for kind in ("PredictorReady", "Ready")],
        "modelStatus": model,
        "deploymentMode": "Standard",
    }


def _child(service):
    metadata = service["metadata"]
    owner = {key: service[key] for key in ("apiVersion", "kind")}
    owner |= {"name": metadata["name"], "uid": metadata["uid"], "blockOwnerDeletion": True}
    return {
        "name": f"{metadata['name']}-predictor",
        "labels": metadata.get("labels", {}) | {_POD_LABEL: metadata["name"]},
        "ownerReferences": [owner | {"controller": True}],
    }


def _reference(pod):
    return {"kind": "Pod"} | {key: pod["metadata"][key] for key in ("namespace", "name")}

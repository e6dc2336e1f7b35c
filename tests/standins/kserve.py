"""Stands in for KServe's controller: an InferenceService becomes a Deployment and a Service.

It follows KServe 0.20's standard mode, including the ways in which that mode's status misleads.
The Deployment is real, so the API server's own admission and quotas judge its pods.
"""

import copy

import httpx

from corral.basics.documents import merged

_PREFIX = "serving.kserve.io/"
_POD_LABEL = f"{_PREFIX}inferenceservice"
_FINALIZER = "inferenceservice.finalizers"
_NOT_OF_THE_POD = ("minReplicas", "maxReplicas", "deploymentStrategy")


class _ReconcileError(Exception):
    pass


class Controller:
    def __init__(self, admin, network):
        self.admin, self.network = admin, network
        self._addresses, self._written = {}, {}

    def reconcile(self):
        for service in self.admin.list("inferenceservices"):
            metadata = service["metadata"]
            name, finalizers = metadata["name"], metadata.get("finalizers", [])
            is_going = "deletionTimestamp" in metadata
            if is_going == (_FINALIZER in finalizers):
                finalizers = sorted(set(finalizers) ^ {_FINALIZER})
                edit = {"finalizers": finalizers, "resourceVersion": metadata["resourceVersion"]}
                self.admin.patch("inferenceservices", name, {"metadata": edit})
            mode = metadata.get("annotations", {}).get(f"{_PREFIX}deploymentMode")
            if is_going or mode not in ("RawDeployment", "Standard"):  # Knative is not installed.
                continue
            if (status := self._reconcile(service)) != service.get("status"):
                self.admin.patch("inferenceservices", f"{name}/status", {"status": status})

    def _reconcile(self, service):
        name = service["metadata"]["name"]
        host = f"{name}-{self.admin.namespace}.kserve.test"
        try:
            predictor = self._deploy(service)
        except _ReconcileError as error:
            reason, message = error.args
            predictor = {"status": "False", "reason": reason, "message": message}
        pods = self.admin.list("pods", f"{_POD_LABEL}={name}")
        self._route(service, host, pods)
        labels = service["metadata"].get("labels", {})
        is_private = labels.get("networking.kserve.io/visibility") == "cluster-local"
        conditions = {"PredictorReady": predictor, "IngressReady": {"status": "True"}}
        conditions["Ready"] = predictor
        status = {"modelStatus": _model_status(service, predictor, pods)}
        if is_private or predictor["status"] == "True":
            status |= {"url": f"http://{host}", "address": {"url": self._addresses[host]}}
            if not is_private:
                self.network.published.add(host)
        else:
            no_ingress = {"status": "False", "reason": "Predictor ingress not created"}
            conditions |= {"IngressReady": no_ingress, "Ready": no_ingress}
        listed = [condition | {"type": kind} for kind, condition in conditions.items()]
        return status | {"conditions": listed, "deploymentMode": "Standard"}

    def _deploy(self, service):
        """Writes the Deployment, and returns the condition PredictorReady."""
        wanted, uid = self._deployment(service), service["metadata"]["uid"]
        name = wanted["metadata"]["name"]
        annotations = service["metadata"].get("annotations", {})
        has_autoscaler = annotations.get(f"{_PREFIX}autoscalerClass") != "none"
        try:
            if (deployment := self.admin.get("deployments", name)) is None:
                # With an autoscaler it starts at one. The next round raises it, as that would.
                first = merged(wanted, {"spec": {"replicas": 1}}) if has_autoscaler else wanted
                deployment, self._written[uid] = self.admin.create("deployments", first), first
                if has_autoscaler:
                    self.admin.create("horizontalpodautoscalers", _autoscaler(service))
            elif self._written.get(uid) != wanted:
                self.admin.patch("deployments", name, {"spec": wanted["spec"]})
                self._written[uid] = wanted
        except httpx.HTTPStatusError as error:
            message = f"fails to reconcile predictor: {error.response.json()['message']}"
            raise _ReconcileError("ReconcileFailed", message) from None
        return _predictor_ready(deployment)

    def _deployment(self, service):
        metadata, predictor = _child(service), service["spec"]["predictor"]
        pod = {key: copy.deepcopy(predictor[key]) for key in predictor.keys() - _NOT_OF_THE_POD}
        for container in pod["containers"]:
            named = {"name": "INFERENCE_SERVICE_NAME", "value": service["metadata"]["name"]}
            container.setdefault("env", []).append(named)
            if container.get("name") == "kserve-container":
                _apply_defaults(container)
        annotations = service["metadata"].get("annotations", {})
        spec = {
            "replicas": predictor.get("minReplicas", 1),
            "selector": {"matchLabels": {"app": metadata["labels"]["app"]}},
            "template": {
                "metadata": {"labels": metadata["labels"], "annotations": annotations},
                "spec": pod,
            },
            "strategy": predictor.get("deploymentStrategy", {"type": "RollingUpdate"}),
        }
        return {"metadata": metadata, "spec": spec}

    def _route(self, service, host, pods):
        metadata = _child(service)
        port = _port_of(service["spec"]["predictor"]["containers"][0])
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
            and "deletionTimestamp" not in pod["metadata"]
        ]
        ports = [{"name": "http", "port": port, "protocol": "TCP"}]
        subsets = [{"addresses": addresses, "ports": ports}] if addresses else None
        if subsets != endpoints.get("subsets"):
            self.admin.patch("endpoints", metadata["name"], {"subsets": subsets})
        first = addresses[0]["ip"] if addresses else None
        self.network.routes[host] = self.network.routes.get(f"{first}:{port}")


def _autoscaler(service):
    metadata, predictor = _child(service), service["spec"]["predictor"]
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": metadata["name"]}
    least = max(predictor.get("minReplicas", 1), 1)
    counts = {"minReplicas": least, "maxReplicas": max(predictor.get("maxReplicas", 1), least)}
    return {"metadata": metadata, "spec": {"scaleTargetRef": target, **counts}}


def _apply_defaults(server):
    for bound in ("requests", "limits"):
        given = server.setdefault("resources", {}).get(bound, {})
        server["resources"][bound] = {"cpu": "1", "memory": "2Gi"} | given
    server.setdefault("readinessProbe", {"tcpSocket": {"port": _port_of(server)}})


def _port_of(server):
    return server.get("ports", [{"containerPort": 8080}])[0]["containerPort"]


def _predictor_ready(deployment):
    """The first of the Deployment's conditions that applies, in KServe's order."""
    known = {each["type"]: each for each in deployment["status"].get("conditions", [])}
    failure, available, progressing = (
        known.get(kind, {}) for kind in ("ReplicaFailure", "Available", "Progressing")
    )
    for applies, status, condition in (
        (failure.get("status") == "True", "False", failure),
        (available.get("status") == "False", "False", available),
        (progressing.get("status") == "False", "False", progressing),
        (progressing.get("reason") == "NewReplicaSetAvailable", "True", progressing),
        (available.get("status") == "True", "True", available),
    ):
        if applies:
            return {"status": status} | {key: condition[key] for key in ("reason", "message")}
    return {"status": "False"}


def _model_status(service, predictor, pods):
    """`InvalidSpec` is never set for a custom container."""
    model = service.get("status", {}).get("modelStatus", {})
    is_ready = predictor["status"] == "True"
    model = model | {"transitionStatus": "UpToDate" if is_ready else "InProgress"}
    for pod in pods:
        for container in pod["status"].get("containerStatuses", []):
            if container["state"].get("waiting", {}).get("reason") == "CrashLoopBackOff":
                model["transitionStatus"] = "BlockedByFailedLoad"
                model["lastFailureInfo"] = {"reason": "ModelLoadFailed"}
    return model


def _child(service):
    metadata = service["metadata"]
    name = metadata["name"]
    owner = {key: service[key] for key in ("apiVersion", "kind")}
    owner |= {"name": name, "uid": metadata["uid"], "blockOwnerDeletion": True}
    added = {"app": f"isvc.{name}-predictor", "component": "predictor", _POD_LABEL: name}
    return {
        "name": f"{name}-predictor",
        "labels": metadata.get("labels", {}) | added,
        "ownerReferences": [owner | {"controller": True}],
    }


def _reference(pod):
    return {"kind": "Pod"} | {key: pod["metadata"][key] for key in ("namespace", "name")}

"""The uploader Job and the InferenceService that a plan calls for. No cluster is needed."""

import math
import os
from pathlib import Path

from corral.basics.documents import parse_document
from corral.basics.errors import RefusedError
from corral.clusters.kserve.api import SERVICE, Object
from corral.clusters.kserve.fit import SCRATCH_GIB
from corral.clusters.kserve.objects import labels_for
from corral.clusters.templates import render_template
from corral.spec.plan import Owner, Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.weights.stored import StoredSet
from corral.weights.uploader import stage_arguments

PORT = 8080
S3_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_TEMPLATES = Path(__file__).parent
_SCRATCH = {"HOME": "/scratch", "TMPDIR": "/scratch"}
# What each vendor's GPU operator puts on its nodes.
_NODE_LABELS = {"nvidia": "nvidia.com/gpu.present", "amd": "feature.node.kubernetes.io/amd-gpu"}


def longest_name(namespace: str) -> int:
    """KServe accepts a longer name, then cannot form its host name and never starts it."""
    return min(48, 52 - len(namespace))


def gpu_resource(settings: ClusterSettings) -> str:
    return f"{settings.gpu.vendor}.com/gpu"


def node_selector(settings: ClusterSettings) -> dict[str, str]:
    return _mapping(settings.kserve.node_selector) or {_NODE_LABELS[settings.gpu.vendor]: "true"}


def tolerations(settings: ClusterSettings) -> list[str]:
    return [gpu_resource(settings), *settings.kserve.tolerations]


def render_job(plan: Plan, settings: ClusterSettings) -> str:
    kserve, fit = settings.kserve, plan.fit
    literals = {
        **_SCRATCH,
        **_store_variables(settings),
        "HF_ENDPOINT": settings.hub.endpoint or os.environ.get("HF_ENDPOINT", ""),
        "PYTHONUNBUFFERED": "1",
    }
    buffer_gib = math.ceil(settings.store.buffer_mib / 1024)
    return render_template(
        (_TEMPLATES / "job.yaml.j2").read_text(),
        name=f"{plan.owner.name}-uploader",
        namespace=settings.namespace,
        labels=labels_for(plan.owner, "uploader"),
        deadline_seconds=math.ceil(settings.policy.deadlines.upload_seconds),
        image=kserve.image,
        image_pull_secrets=[{"name": name} for name in kserve.image_pull_secrets],
        # Kubernetes would put a secret in the place of a submitted `$(HF_TOKEN)`.
        arguments=[word.replace("$", "$$") for word in stage_arguments(plan, settings.store)],
        environment=[
            *_literals(literals),
            *_references(kserve.store_secret, S3_KEYS),
            *_references(kserve.hub_secret, ("HF_TOKEN",), optional=True),
        ],
        cpus=kserve.uploader_cpus,
        memory=f"{kserve.uploader_memory_gib + buffer_gib + fit.quantizer_memory_gib}Gi",
        storage=f"{1 + fit.quantizer_storage_gib}Gi",
    )


def render_service(plan: Plan, settings: ClusterSettings) -> str:
    kserve, fit = settings.kserve, plan.fit
    uri = StoredSet.of(plan, settings).uri
    streams = kserve.weights_loading == "streaming"
    specification = render_template(
        kserve.service_template or (_TEMPLATES / "service.yaml.j2").read_text(),
        name=plan.owner.name,
        namespace=settings.namespace,
        labels=labels_for(plan.owner, "service"),
        model=f"{plan.weights.repo}@{plan.weights.commit}",
        developer=plan.submission.developer_uid,
        vendor=settings.gpu.vendor,
        replicas=kserve.replicas,
        image=kserve.amd_image if settings.gpu.vendor == "amd" else kserve.nvidia_image,
        image_pull_secrets=[{"name": name} for name in kserve.image_pull_secrets],
        node_selector=node_selector(settings),
        tolerations=tolerations(settings),
        supplemental_groups=kserve.supplemental_groups,
        arguments=_engine_arguments(plan, settings, uri if streams else ""),
        environment=_engine_environment(settings, uri),
        port=PORT,
        gpu_resource=gpu_resource(settings),
        gpus=fit.gpus,
        cpus=fit.gpus * kserve.cpus_per_gpu,
        memory=f"{fit.host_memory_gib}Gi",
        shared_memory=f"{fit.shared_memory_gib}Gi",
        storage=f"{SCRATCH_GIB if streams else fit.ephemeral_storage_gib}Gi",
        startup_seconds=math.ceil(settings.policy.deadlines.deploy_seconds),
    )
    read_service(specification, plan.owner, settings.namespace)
    return specification


def read_job(plan: Plan, settings: ClusterSettings) -> Object:
    return parse_document(render_job(plan, settings).encode(), "The uploader Job")


def read_service(specification: str, owner: Owner, namespace: str) -> Object:
    """Refuses a service that Corral could not find again, or that KServe would never start."""
    if len(owner.name) > longest_name(namespace):
        raise RefusedError(
            f"KServe cannot start a service named {owner.name} in the namespace {namespace}.",
            "Use a namespace of at most 20 characters.",
        )
    service = parse_document(specification.encode(), "The rendered service template")
    required: Object = {
        "apiVersion": SERVICE.version,
        "kind": SERVICE.name,
        "metadata": {"name": owner.name, "labels": labels_for(owner, "service")},
        "spec": {"predictor": {}},
    }
    if not _includes(service, required) or (
        service["metadata"].get("namespace", namespace) != namespace
    ):
        raise RefusedError(
            f"The service template must make a {SERVICE.version} {SERVICE.name} with Corral's "
            "name, namespace and labels, and a predictor.",
            "Give its `metadata` these: name: {{ name }}, namespace: {{ namespace }} and "
            "labels: {{ labels }}.",
        )
    return service


def store_endpoint(settings: ClusterSettings) -> str:
    """Empty for AWS itself."""
    inherited = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", "")
    return settings.store.endpoint or inherited.rstrip("/")


def uses_virtual_buckets(settings: ClusterSettings) -> bool:
    if settings.store.addressing == "auto":
        return not store_endpoint(settings)
    return settings.store.addressing == "virtual"


def _engine_arguments(plan: Plan, settings: ClusterSettings, streamed_uri: str) -> list[str]:
    return [
        streamed_uri or "/mnt/models",
        f"--load-format={'runai_streamer' if streamed_uri else 'safetensors'}",
        f"--served-model-name={plan.owner.name}",
        "--host=0.0.0.0",
        f"--port={PORT}",
        f"--tensor-parallel-size={plan.fit.gpus}",
        f"--max-model-len={plan.fit.max_model_len}",
        f"--max-num-seqs={plan.fit.max_num_seqs}",
        f"--gpu-memory-utilization={settings.policy.preflight.gpu_memory_utilization}",
        "--generation-config=vllm",  # The model's own file must not change how it is sampled.
        *(["--trust-remote-code"] if plan.checkpoint.needs_remote_code else []),
        *settings.kserve.engine_arguments,
    ]


def _engine_environment(settings: ClusterSettings, uri: str) -> list[Object]:
    # torch asks for the user's name, which the image may not have for this id.
    literals = {**_SCRATCH, "USER": "vllm", "HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"}
    references = []
    if settings.kserve.weights_loading == "streaming":
        literals |= _store_variables(settings)
        literals["RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING"] = f"{uses_virtual_buckets(settings):d}"
        references = _references(settings.kserve.reader_secret, S3_KEYS)
    else:
        literals["STORAGE_URI"] = uri
    return [*_literals(literals | _mapping(settings.kserve.environment)), *references]


def _store_variables(settings: ClusterSettings) -> dict[str, str]:
    """A pod inherits nothing, so it is told what this process takes from its environment."""
    regions = settings.store.region, *map(os.environ.get, ("AWS_REGION", "AWS_DEFAULT_REGION"))
    region = next(filter(None, regions), "")
    return {"AWS_ENDPOINT_URL": store_endpoint(settings), "AWS_DEFAULT_REGION": region}


def _literals(variables: dict[str, str]) -> list[Object]:
    return [{"name": name, "value": value} for name, value in variables.items() if value]


def _references(secret: str, keys: tuple[str, ...], optional: bool = False) -> list[Object]:
    source = {"name": secret, "optional": True} if optional else {"name": secret}
    return [
        {"name": key, "valueFrom": {"secretKeyRef": {**source, "key": key}}}
        for key in keys
        if secret
    ]


def _mapping(pairs: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, _, value in (pair.partition("=") for pair in pairs)}


def _includes(document: object, part: object) -> bool:
    if isinstance(part, dict) and isinstance(document, dict):
        return all(_includes(document.get(key), value) for key, value in part.items())
    return document == part

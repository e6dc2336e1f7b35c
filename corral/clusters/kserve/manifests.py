"""The uploader Job and the InferenceService that a plan calls for. No cluster is needed."""

import math
from pathlib import Path

from corral.basics.documents import parse_document
from corral.basics.errors import RefusedError
from corral.basics.templates import render_template
from corral.basics.version import EXPECT_THIS_VERSION
from corral.clusters.kserve import environment
from corral.clusters.kserve.api import SERVICE, Object
from corral.clusters.kserve.diagnosis import FETCH
from corral.clusters.kserve.objects import labels_for
from corral.engines.factory import open_engine
from corral.engines.launch import LaunchSpec, Placement
from corral.engines.vllm.engine import PROGRAM
from corral.engines.vllm.fit import SCRATCH_GIB
from corral.spec.plan import AttemptRef, Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.kserve import KServeSettings, as_mapping
from corral.spec.weight_sets import total_bytes
from corral.weights.stored import StoredSet
from corral.weights.uploader import stage_arguments

PORT = 8080
ADAPTERS = Path("/mnt/adapters")
_TEMPLATES = Path(__file__).parent
_WEIGHTS = "/mnt/models"
_FETCH_CONNECTIONS = 64  # S3 gives each about 90 MB/s.
_VISIBILITY = "networking.kserve.io/visibility"
# What each vendor's GPU operator puts on its nodes.
_NODE_LABELS = {"nvidia": "nvidia.com/gpu.present", "amd": "feature.node.kubernetes.io/amd-gpu"}


def longest_name(namespace: str) -> int:
    """KServe accepts a longer name, then cannot form its host name and never starts it."""
    return min(48, 52 - len(namespace))


def gpu_resource(settings: ClusterSettings) -> str:
    return f"{settings.gpu.vendor}.com/gpu"


def node_selector(settings: ClusterSettings) -> dict[str, str]:
    return as_mapping(settings.kserve.node_selector) or {_NODE_LABELS[settings.gpu.vendor]: "true"}


def tolerations(settings: ClusterSettings) -> list[str]:
    return [gpu_resource(settings), *settings.kserve.tolerations]


def render_job(plan: Plan, settings: ClusterSettings, *, needs_token: bool = False) -> str:
    kserve, fit = settings.kserve, plan.fit
    buffer_gib = math.ceil(settings.store.buffer_mib / 1024)
    arguments = [*stage_arguments(plan, settings.store), EXPECT_THIS_VERSION]
    return render_template(
        (_TEMPLATES / "job.yaml.j2").read_text(),
        name=f"{plan.owner.name}-uploader",
        namespace=settings.namespace,
        labels=labels_for(plan.owner, "uploader"),
        deadline_seconds=math.ceil(settings.policy.deadlines.upload_seconds),
        image=kserve.image,
        image_pull_secrets=[{"name": name} for name in kserve.image_pull_secrets],
        # Kubernetes would put a secret in the place of a submitted `$(HF_TOKEN)`.
        arguments=[word.replace("$", "$$") for word in arguments],
        environment=environment.for_uploader(settings, needs_token),
        ca=environment.ca_of(kserve),
        cpus=kserve.uploader_cpus,
        memory=f"{kserve.uploader_memory_gib + buffer_gib + fit.quantizer_memory_gib}Gi",
        storage=f"{1 + fit.quantizer_storage_gib}Gi",
    )


def render_service(plan: Plan, settings: ClusterSettings, *, early: bool = False) -> str:
    """The InferenceService, as YAML. An `early` one waits for its weights to be uploaded."""
    kserve, fit = settings.kserve, plan.fit
    uri = StoredSet.of(plan, settings).uri
    launch = _engine_launch(plan, settings, uri)
    template = kserve.service_template or (_TEMPLATES / "service.yaml.j2").read_text()
    specification = render_template(
        template,
        name=plan.owner.name,
        namespace=settings.namespace,
        labels=_service_labels(plan.owner, kserve),
        model=f"{plan.weights.repo}@{plan.weights.commit}",
        developer=plan.submission.developer_uid,
        replicas=kserve.replicas,
        image=kserve.amd_image if settings.gpu.vendor == "amd" else kserve.nvidia_image,
        image_pull_secrets=[{"name": name} for name in kserve.image_pull_secrets],
        node_selector=node_selector(settings),
        tolerations=tolerations(settings),
        supplemental_groups=kserve.supplemental_groups,
        arguments=[*launch.command[len(PROGRAM) :], *kserve.engine_arguments],
        environment=environment.for_engine(launch, kserve),
        fetch=None if kserve.streams else _fetch_container(plan, settings, uri, early),
        adapters=_adapters_container(plan, settings) if fit.adapter_slots else None,
        early=early and not kserve.streams,
        ca=environment.ca_of(kserve),
        compile_cache=_compile_cache(plan, kserve),
        drain_seconds=kserve.drain_seconds,
        port=PORT,
        gpu_resource=gpu_resource(settings),
        gpus=fit.gpus,
        cpus=fit.gpus * kserve.cpus_per_gpu,
        memory=f"{fit.host_memory_gib}Gi",
        shared_memory=f"{fit.shared_memory_gib}Gi",
        storage=f"{SCRATCH_GIB if kserve.streams else fit.ephemeral_storage_gib}Gi",
        startup_seconds=math.ceil(settings.policy.deadlines.deploy_seconds),
    )
    _require_weights(read_service(specification, plan.owner, settings.namespace), kserve)
    return specification


def read_job(plan: Plan, settings: ClusterSettings, *, needs_token: bool = False) -> Object:
    job = render_job(plan, settings, needs_token=needs_token)
    return parse_document(job.encode(), "The uploader Job")


def read_service(specification: str, owner: AttemptRef, namespace: str) -> Object:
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


def _require_weights(service: Object, kserve: KServeSettings) -> None:
    """Refuse a template whose pod would have no way to its weights."""
    predictor = service["spec"]["predictor"]
    starters = predictor.get("initContainers") or []
    if not kserve.streams and not any(_includes(each, {"name": FETCH}) for each in starters):
        raise RefusedError(
            "The service template has no init container named `fetch`, so its pod gets no weights.",
            "Copy the built-in template's `{% if fetch %}` parts, which take the place of KServe's "
            "storage initializer, or set kserve.weights_loading to streaming.",
        )
    ca = environment.ca_of(kserve)
    if ca and not any(_includes(each, ca["volume"]) for each in predictor.get("volumes") or []):
        raise RefusedError(
            "The service template does not mount kserve.ca_config_map.",
            "Add {{ ca.volume }} to its volumes, and {{ ca.mount }} to the mounts of the container "
            "that reads the store, as the built-in template does.",
        )


def _service_labels(owner: AttemptRef, kserve: KServeSettings) -> dict[str, str]:
    """Without the label KServe makes an Ingress, which asks nobody for credentials."""
    is_private = kserve.access != "ingress" and _VISIBILITY not in kserve.service_template
    return labels_for(owner, "service") | ({_VISIBILITY: "cluster-local"} if is_private else {})


def _fetch_container(plan: Plan, settings: ClusterSettings, uri: str, early: bool) -> Object:
    wait_seconds = math.ceil(settings.policy.deadlines.upload_seconds)
    waiting = [f"--wait={wait_seconds}", f"--size={total_bytes(plan.weights.files)}"]
    options = [f"--addressing={settings.store.addressing}", f"--connections={_FETCH_CONNECTIONS}"]
    options += waiting if early else []
    return {
        "image": settings.kserve.image,
        "arguments": ["fetch", uri, _WEIGHTS, *options, "--json", EXPECT_THIS_VERSION],
        "environment": environment.for_fetch(settings),
    }


def _adapters_container(plan: Plan, settings: ClusterSettings) -> Object:
    options = {
        "store": settings.store.url,
        "installation": plan.owner.installation,
        "digest": plan.weights.digest,
        "addressing": settings.store.addressing,
        "port": PORT,
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    home = {"name": "CORRAL_HOME", "value": str(ADAPTERS)}
    return {
        "image": settings.kserve.image,
        "arguments": ["fetch-adapters", *flags, EXPECT_THIS_VERSION],
        "environment": [home, *environment.for_fetch(settings)],
    }


def _compile_cache(plan: Plan, kserve: KServeSettings) -> Object:
    """vLLM tells models apart by their path, which here is the same for all."""
    config = next((file.hash for file in plan.weights.files if file.name == "config.json"), "")
    mode = plan.weights.recipe.mode if plan.weights.recipe else "none"
    return {"claim": kserve.compile_cache_claim, "folder": f"{config[:16]}-{mode}"}


def _engine_launch(plan: Plan, settings: ClusterSettings, uri: str) -> LaunchSpec:
    placement = Placement(
        weights=uri if settings.kserve.streams else _WEIGHTS,
        host="0.0.0.0",
        port=PORT,
        drain_seconds=settings.kserve.drain_seconds,
        store_variables=environment.store_variables(settings),
        uses_virtual_buckets=environment.uses_virtual_buckets(settings),
    )
    return LaunchSpec.parse(open_engine(settings).render_launch(plan, placement))


def _includes(document: object, part: object) -> bool:
    if isinstance(part, dict) and isinstance(document, dict):
        return all(_includes(document.get(key), value) for key, value in part.items())
    return document == part

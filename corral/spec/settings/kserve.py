"""The settings of a `kserve` cluster."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from corral.basics.values import ANY_CASE, Value
from corral.basics.version import VERSION
from corral.spec.settings.hardware import EngineArguments
from corral.spec.settings.storage import EndpointUrl

_DEFAULT_IMAGE = f"corral:{VERSION}"


def _pair(text: str) -> str:
    if not re.match(r"[\w./-]+=", text, re.ASCII):
        raise ValueError("must have the form NAME=value")
    return text


def as_mapping(pairs: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, _, value in (pair.partition("=") for pair in pairs)}


def _anchored(path: str) -> str:
    """Settings are stored, and outlive the working directory."""
    return path if path[:1] in ("", "~") else str(Path(path).absolute())


def _not_initializer(loading: object) -> object:
    if loading == "initializer":
        raise ValueError("`initializer` was removed; write `fetch`, which does the same")
    return loading


WeightsLoading = Annotated[
    Literal["fetch", "streaming"], BeforeValidator(_not_initializer), ANY_CASE
]
Pair = Annotated[str, AfterValidator(_pair)]
Image = Annotated[str, Field(pattern=r"^\S+$")]
# The default is stored as "", so that what one release saves names the next one's image too.
CorralImage = Annotated[
    str,
    Field(pattern=r"^\S*$"),
    AfterValidator(lambda image: image or _DEFAULT_IMAGE),
    PlainSerializer(lambda image: "" if image == _DEFAULT_IMAGE else image, return_type=str),
]
Name = Annotated[str, Field(max_length=253, pattern=r"^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$")]


class KServeSettings(Value):
    kubeconfig: Annotated[str, AfterValidator(_anchored)] = ""
    """A kubeconfig file. Empty means KUBECONFIG, ~/.kube/config, or else the pod's own account."""
    context: str = ""
    """The kubeconfig's context. Empty means its current one."""
    namespace_uid: str = Field("", pattern=r"^[0-9a-f-]{0,36}$")
    """Use only a context whose namespace has this uid. If empty, each deploy records its own."""
    access: Annotated[Literal["auto", "in-cluster", "ingress", "proxy"], ANY_CASE] = "auto"
    """How Corral reaches a model: `auto` is in-cluster from a pod, else the API server's proxy."""
    ingress_url: str = Field("", pattern=r"^(https?://[^\s/@]+/?)?$")
    """With `ingress`, the gateway to connect to if the services' host names do not resolve."""

    image: CorralImage = _DEFAULT_IMAGE
    """Corral's own image, for the uploader Job and `fetch`. If empty, its tag follows upgrades."""
    nvidia_image: Image = "vllm/vllm-openai:v0.35.0"
    """vLLM's image for NVIDIA GPUs."""
    amd_image: Image = "vllm/vllm-openai-rocm:v0.35.0"
    """vLLM's image for AMD GPUs."""
    image_pull_secrets: tuple[Name, ...] = ()
    """The Secrets with which to pull these images."""

    store_secret: Name = "corral-store"
    """The Secret with S3 keys that can write, for the uploader. Empty means workload identity."""
    reader_secret: Name = "corral-store-reader"
    """The Secret with S3 keys that can read, for model servers. Empty means workload identity."""
    hub_secret: Name = "corral-hub"
    """The Secret with HF_TOKEN, for the uploader. Public models do without it."""
    uploader_cpus: int = Field(4, ge=1)
    """The CPUs that the uploader requests. It may use twice as many."""
    uploader_memory_gib: int = Field(4, ge=1)
    """The uploader's memory, besides its transfer buffer and what quantizing needs."""

    proxy_url: EndpointUrl = ""
    """An HTTP proxy for the uploader and for `fetch`."""
    no_proxy: tuple[str, ...] = ()
    """The hosts that they reach without it."""
    ca_config_map: Name = ""
    """A ConfigMap whose `ca.crt` has the certificates to trust for the Hub and the store."""

    weights_loading: WeightsLoading = "fetch"
    """`fetch` copies the weights to the node; `streaming` has vLLM read S3."""
    start_early: bool = True
    """Start the server's pod during the upload, when the GPUs that it holds are not wanted."""
    compile_cache_claim: Name = ""
    """A PersistentVolumeClaim with vLLM's compiled code, which each pod copies and never writes."""
    drain_seconds: int = Field(60, ge=0, le=3600)
    """How long a stopping server may take to finish its requests."""
    replicas: int = Field(1, ge=1, le=100)
    """Servers for each model."""
    cpus_per_gpu: int = Field(4, ge=1)
    """The CPUs that a server gets for each of its GPUs."""
    node_selector: tuple[Pair, ...] = ()
    """The GPU nodes' labels, as key=value. Empty means the one that the GPU operator sets."""
    tolerations: tuple[str, ...] = ()
    """The keys of taints that servers tolerate, besides the vendor's own."""
    supplemental_groups: tuple[Annotated[int, Field(ge=0)], ...] = ()
    """Group ids for the server's user. On AMD, give the group that owns /dev/kfd on the nodes."""
    engine_arguments: EngineArguments = ()
    """More arguments for `vllm serve`. They come after Corral's, and so override them."""
    environment: tuple[Pair, ...] = ()
    """More variables for the server, as NAME=value. They show in manifests: put no secret here."""
    service_template: str = Field("", max_length=100_000)
    """The text of your own Jinja2 template for the InferenceService. Empty means Corral's."""

    poll_seconds: float = Field(2, gt=0, le=60)
    """How often Corral asks the API server about what it is waiting for."""

    @property
    def streams(self) -> bool:
        return self.weights_loading == "streaming"

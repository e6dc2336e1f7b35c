"""Whether an adapter joins its base's server or is merged, and why."""

from corral.chat.model_configs import GENERATION_CONFIGS, GenerationConfig, TokenizerConfig
from corral.chat.tokenizer_files import choose_tokenizer, identity_of
from corral.chat.vocabulary import parsing, read_files, read_tokenizer_config
from corral.checkpoints.contents import AdapterContents
from corral.checkpoints.live_adapters import highest_rank, obstacle_in_weights
from corral.clusters.factory import open_cluster
from corral.sources.pinned import PinnedSource, mapping
from corral.spec.plan import Checkpoint
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.submission import Submission
from corral.spec.weight_sets import LiveAdapter, WeightSet

NO_ROOM = "slots for adapters would cost its base a GPU, or some of its context"


def obstacle_to_slots(
    submission: Submission, checkpoint: Checkpoint, settings: ClusterSettings
) -> str | None:
    """Why the server of this model would take no adapters, whatever its memory."""
    cluster = open_cluster(settings)
    architectures = cluster.engine.support.lora_architectures
    obstacles = {
        "this cluster's engine, transformers serve, takes no adapters": not architectures,
        "policy.preflight.adapter_slots is 0": not settings.policy.preflight.adapter_slots,
        "kserve.service_template has no container for adapters": not cluster.delivers_adapters,
        "it is to have a server of its own": submission.dedicated or not settings.share_servers,
        "the result is to be quantized": submission.quantization != "none",
        f"vLLM takes no adapters on {checkpoint.architecture}": (
            checkpoint.architecture not in architectures or checkpoint.needs_remote_code
        ),
        "its base is multimodal, or has other layers than attention and a dense MLP": (
            not checkpoint.adapter_parameters
        ),
    }
    return next((reason for reason, holds in obstacles.items() if holds), None)


def plan_adapter(
    contents: AdapterContents,
    submission: Submission,
    checkpoint: Checkpoint,
    settings: ClusterSettings,
) -> WeightSet | str:
    """Its weights as a live adapter, or else why it must be merged."""
    rank, limit = highest_rank(contents), settings.policy.preflight.max_adapter_rank
    if submission.merge:
        return "the submission asks for that"
    if reason := obstacle_to_slots(submission, checkpoint, settings) or obstacle_in_weights(
        contents
    ):
        return reason
    if rank > limit:
        return f"its rank is {rank}, and policy.preflight.max_adapter_rank is {limit}"
    own, base = contents.source, contents.base.source
    config, base_config = (read_tokenizer_config(it.snapshot, it.read) for it in (own, base))
    if not _has_same_tokens(own, base, config, base_config):
        return "it adds tokens, or has another tokenizer than its base"
    has_own_chat = _chat_of(own, config) != _chat_of(base, base_config)
    if has_own_chat and config.tool_template != config.chat_template:
        return "it has a template of its own for tools"
    live = LiveAdapter(base_files=contents.base.weights.files, rank=rank, has_own_chat=has_own_chat)
    return with_merge(contents.weights, live=live)


def with_merge(weights: WeightSet, **changes: object) -> WeightSet:
    assert weights.merge
    return weights.replace(merge=weights.merge.replace(**changes))


def _has_same_tokens(
    own: PinnedSource, base: PinnedSource, config: TokenizerConfig, base_config: TokenizerConfig
) -> bool:
    """The server reads and writes every adapter's text with the base's tokenizer."""
    forms = [choose_tokenizer(each.repo, each.files) for each in (own, base)]
    files = read_files(base.snapshot, base.read, forms[1])
    if [own.files[name] for name in forms[0]] != [base.files[name] for name in forms[1]]:
        own_files = read_files(own.snapshot, own.read, forms[0])
        with parsing(own.repo):
            if identity_of(own_files) != identity_of(files):
                return False
    # A config can add a token that the tokenizer's own file lacks.
    added = _listed_tokens(own, config) - _listed_tokens(base, base_config)
    return all(any(f'"{token}"'.encode() in it for it in files.values()) for token in added)


def _listed_tokens(source: PinnedSource, config: TokenizerConfig) -> set[str]:
    entries = mapping(config.settings.get("added_tokens_decoder")).values()
    return {
        *(str(mapping(entry).get("content")) for entry in entries),
        *config.named_tokens.values(),
        *source.document("added_tokens.json"),
    }


def _chat_of(source: PinnedSource, config: TokenizerConfig) -> object:
    """Trainers often set a padding token, which no template reads."""
    shipped = GenerationConfig(read_files(source.snapshot, source.read, GENERATION_CONFIGS))
    templates = config.chat_template, config.tool_template
    read = f"eos_token {templates}"
    tokens = {name: token for name, token in config.named_tokens.items() if name in read}
    return templates, tokens, set(shipped.end_token_ids)

"""What a submission would serve: a whole model, or an adapter merged into its base."""

import logging
from functools import cached_property

from corral.basics.errors import NotFoundError, RefusedError
from corral.basics.remedies import Option, Remedy
from corral.checkpoints.adapter_config import NAME_THE_BASE, Adapter
from corral.checkpoints.edits import plan_edits
from corral.checkpoints.files import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    INDEX,
    SINGLE,
    Choice,
    choose_files,
    choose_tokenizer_files,
)
from corral.checkpoints.headers import Tensors, read_headers, size_bytes_of
from corral.checkpoints.remote_code import named_classes
from corral.sources.factory import Sources
from corral.sources.pinned import PinnedSource, abridged
from corral.spec.submission import Submission
from corral.spec.weight_sets import Merge, WeightSet

log = logging.getLogger(__name__)


class ModelContents:
    """The files and tensors of a whole model. Each part is read when it is first asked for."""

    def __init__(self, source: PinnedSource) -> None:
        self.source = source

    @cached_property
    def choice(self) -> Choice:
        return choose_files(self.source)

    @cached_property
    def headers(self) -> dict[str, Tensors]:
        return read_headers(self.source, self.choice.shards, self.choice.shard_of)

    @cached_property
    def tensors(self) -> Tensors:
        return {name: each for header in self.headers.values() for name, each in header.items()}

    @cached_property
    def weights(self) -> WeightSet:
        return WeightSet(**dict(self.source.snapshot, files=self.choice.files))


class AdapterContents(ModelContents):
    """The base as the merge will leave it, so that every rule for a whole model applies."""

    def __init__(self, adapter: Adapter, base: ModelContents) -> None:
        self.adapter, self.base = adapter, base
        self.edits = edits = plan_edits(adapter, base.source, base.tensors)
        brought, displaced = choose_tokenizer_files(adapter.source, base.source)
        super().__init__(base.source.overlaid(adapter.source, brought, displaced))
        self.source.config = edits.applied_to(base.source.config)
        if code := sorted({*named_classes(self.source)} - {*named_classes(base.source)}):
            raise RefusedError(
                f"{adapter.repo} names code that its base does not ({abridged(code)}), and an "
                "adapter's code is never run.",
                "Remove auto_map from its tokenizer_config.json.",
            )
        if "vocab_size" in edits.settings and not brought:
            log.warning("%s resizes the vocabulary, but has no tokenizer.", adapter.repo)
        self.tensors = base.tensors | edits.results
        own = [adapter.source.files[name] for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS)]
        merge = Merge(
            base_repo=base.weights.repo,
            base_commit=base.weights.commit,
            files=(*own, *brought),
            added_bytes=max(0, size_bytes_of(self.tensors) - size_bytes_of(base.tensors)),
        )
        self.weights = WeightSet(
            **dict(adapter.source.snapshot, files=self.choice.files), merge=merge
        )


def find_contents(sources: Sources, submission: Submission) -> ModelContents:
    """Pin the submission's model, and its base if it has one."""
    source = sources.pin(submission.model_repo, submission.model_revision)
    if not is_adapter(source, submission):
        if submission.base_model_repo:
            raise RefusedError(
                f"{source.repo} has no {ADAPTER_CONFIG}, so it is no adapter and has no base.",
                Remedy("Leave ", Option("base_model_repo"), " out."),
            )
        if ADAPTER_WEIGHTS in source.files and _is_whole(source):
            log.warning(
                "%s is served without its adapter. To merge that, name a base.", source.repo
            )
        return ModelContents(source)
    adapter = Adapter(source)
    repo, revision = base_of(adapter, submission)
    try:
        base = sources.pin(repo, revision)
    except NotFoundError as error:
        message = f"The base of {adapter.repo} cannot be found. {error.message}"
        raise NotFoundError(message, Remedy(error.remedy, " Or ", NAME_THE_BASE, ".")) from error
    if ADAPTER_CONFIG in base.files and not _is_whole(base):
        raise RefusedError(
            f"{base.repo}, the base of {adapter.repo}, is an adapter itself.",
            "Merge that one with PEFT's merge_and_unload, and name the result as base_model_repo.",
        )
    return AdapterContents(adapter, ModelContents(base))


def is_adapter(source: PinnedSource, submission: Submission) -> bool:
    """A whole model often has the adapter that it was merged from lying beside it."""
    is_meant = bool(submission.base_model_repo) or not _is_whole(source)
    return ADAPTER_CONFIG in source.files and is_meant


def base_of(adapter: Adapter, submission: Submission) -> tuple[str, str]:
    """The base and its revision. What the submission says comes before the adapter's config."""
    named, revision = adapter.named_base, submission.base_model_revision
    if not (repo := submission.base_model_repo or (named and named.repo)):
        said = abridged([adapter.config.base_model_name_or_path])
        raise RefusedError(
            f"{adapter.repo} is a LoRA adapter, and its config does not say where its base is"
            + (f": {said} is neither owner/name, a path nor a URL." if said else "."),
            Remedy("Submit it again, and ", NAME_THE_BASE, "."),
        )
    if named and named.repo == repo and revision == "main":
        return repo, named.revision or revision
    return repo, revision


def _is_whole(source: PinnedSource) -> bool:
    return SINGLE in source.files or INDEX in source.files

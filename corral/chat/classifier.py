"""A Hub sequence-classification model, run in this process: a reward model or a judge."""

import logging
import math
import re
import shutil
import threading
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from corral.basics.errors import PermanentError, RefusedError, how_to_install
from corral.basics.home import home
from corral.basics.progress import format_bytes
from corral.sources.hub import Hub
from corral.sources.pinned import PinnedSource
from corral.spec.settings.storage import HubSettings
from corral.spec.weight_sets import total_bytes
from corral.weights.stores.folder import FolderStore
from corral.weights.transfer import transfer

_NEEDED = re.compile(r"\w[\w.+-]*\.(safetensors|json|txt|model|jinja)", re.ASCII)
_REMEDY = "Name a sequence-classification model in safetensors that needs no remote code."

_loading = threading.Lock()
logger = logging.getLogger(__name__)


class Classifier:
    """A loaded model with its tokenizer. Safe to share between threads, which take turns."""

    def __init__(self, repo: str, folder: Path) -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._repo = repo
        self.version = str(folder.stat().st_mtime_ns)
        """Changes if it is downloaded again."""
        self._lock = threading.Lock()
        self._model, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
        if loading["missing_keys"]:  # transformers would fill them with random numbers.
            raise ValueError("it has no trained classification head")
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(
            folder, trust_remote_code=False, truncation_side="left"
        )
        config = self._model.config
        self.labels: list[str] = [config.id2label[index] for index in range(config.num_labels)]
        self.is_multi_label: bool = config.problem_type == "multi_label_classification"
        self.chat_template: str = self._tokenizer.chat_template or ""
        self.named_tokens: dict[str, str] = self._tokenizer.special_tokens_map
        self._max_tokens = min(
            self._tokenizer.model_max_length, getattr(config, "max_position_embeddings", 512)
        )

    def logits(self, *texts: str, add_special_tokens: bool = True) -> list[float]:
        """The raw scores for one text or a pair. What is too long loses its start."""
        import torch

        with self._lock, torch.inference_mode():
            inputs = self._tokenizer(
                *texts,
                add_special_tokens=add_special_tokens,
                truncation=True,
                max_length=self._max_tokens,
                return_tensors="pt",
            )
            try:
                logits = list(self._model(**inputs).logits[0].float().tolist())
            except (RuntimeError, IndexError, ValueError) as error:
                raise self._failure(_first_line(error)) from error
        if not all(map(math.isfinite, logits)):  # Or it would pass under any threshold.
            raise self._failure("its score is not a number")
        return logits

    def _failure(self, cause: str) -> PermanentError:
        return PermanentError(f"{self._repo} cannot score a text: {cause}.", "Use another model.")


def load_classifier(repo: str, hub: HubSettings, *, instead: str) -> Classifier:
    """The first download is kept in CORRAL_HOME, so that a later push cannot change the scores.

    `instead` names the setting that does without torch.
    """
    if not all(map(find_spec, ("torch", "transformers"))):
        raise PermanentError(
            f"Running {repo} in process needs the `local` extra.",
            f"{how_to_install('local')}, or set {instead}.",
        )
    folder = home() / "classifiers" / repo.replace("/", "--")
    with _loading:
        if not folder.exists():
            _download(Hub(hub), repo, folder)
        return _load(repo, folder)


@lru_cache(maxsize=4)
def _load(repo: str, folder: Path) -> Classifier:
    try:
        return Classifier(repo, folder)
    except Exception as error:  # transformers raises every kind.
        raise RefusedError(
            f"{repo} cannot be loaded: {_first_line(error)}.",
            f"{_REMEDY} To download this one again, delete {folder}.",
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300].rstrip(".")


def _download(hub: Hub, repo: str, folder: Path) -> None:
    snapshot = hub.pin(repo, "main")
    files = [file for file in snapshot.files if _NEEDED.fullmatch(file.name)]
    if not any(file.name.endswith(".safetensors") for file in files):
        raise RefusedError(f"{repo} has no safetensors weights.", _REMEDY)
    if b"ForSequenceClassification" not in PinnedSource(hub, snapshot).read("config.json"):
        raise RefusedError(f"{repo} is not a sequence-classification model.", _REMEDY)
    size = total_bytes(files)
    logger.info("Downloading %s (%s).", repo, format_bytes(size))
    store, unfinished = FolderStore(folder.parent), folder.with_name(f".{folder.name}")
    store.prepare(size)
    with FileLock(folder.with_name(".lock")):
        if folder.exists():  # Another process was first.
            return
        try:
            source = partial(hub.open, repo, snapshot.commit)
            transfer(files, source, store, f"{unfinished.name}/", buffer_mib=64)
            unfinished.rename(folder)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)

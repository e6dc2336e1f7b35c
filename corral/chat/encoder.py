"""The small sentence encoder under the default judge and the reward models that Corral trains.

It is all-MiniLM-L6-v2 (sentence-transformers, Apache-2.0), a BERT of six layers. NumPy runs it,
since torch takes gigabytes, and its ONNX copy gives only the last layer, which keeps a text's topic
and loses much of its tone.
"""

import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController
from tokenizers import Tokenizer

from corral.basics.errors import RefusedError, TransientError
from corral.sources.hub_http import HubSession
from corral.spec.settings.storage import NO_TOKEN, HubSettings

Floats = NDArray[np.float32]

REPO = "sentence-transformers/all-MiniLM-L6-v2"
COMMIT = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
LAYERS = 6
WIDTH = 384

_SHA256 = {
    "model.safetensors": "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    "tokenizer.json": "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
}
_HEADS = 12
_WINDOW_TOKENS = 126  # With the two that frame it, the length that it was trained on.
_BATCH_TOKENS = 512
_DOWNLOAD = f"hf download {REPO} {' '.join(_SHA256)} --revision {COMMIT} --local-dir FOLDER"

_loading = threading.Lock()


class Encoder:
    """Safe to share between threads, which take turns."""

    def __init__(self, weights: bytes, tokenizer: bytes) -> None:
        self._weights: dict[str, Floats] = safetensors.numpy.load(weights)
        self._tokenizer = Tokenizer.from_buffer(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._first, self._last = map(self._tokenizer.token_to_id, ("[CLS]", "[SEP]"))
        self._threads = ThreadpoolController()
        self._lock = threading.Lock()

    def embed(self, texts: Sequence[str]) -> Floats:
        """For each text, its tokens' mean state at every layer, from before the first.

        The shape is (texts, `LAYERS` + 1, `WIDTH`). A long text is read whole, window by window.
        """
        by_length: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        for row, text in enumerate(texts):
            for window in self._windows(text):
                by_length[len(window)].append((row, window))
        sums = np.zeros((len(texts), LAYERS + 1, WIDTH), np.float32)
        counts = np.zeros((len(texts), 1, 1), np.float32)
        for length, alike in by_length.items():  # Equal lengths need no padding and no mask.
            for start in range(0, len(alike), size := _BATCH_TOKENS // length):
                rows, windows = zip(*alike[start : start + size], strict=True)
                # On such thin products, more threads only wait for each other.
                with self._lock, self._threads.limit(limits=1, user_api="blas"):
                    states = self._states(np.array(windows))
                np.add.at(sums, list(rows), states.sum(1))
                np.add.at(counts, list(rows), length)
        sums /= counts
        return sums

    def _windows(self, text: str) -> list[list[int]]:
        whole = text.encode(errors="replace").decode()  # JSON can spell half a surrogate pair.
        tokens = np.array(self._tokenizer.encode(whole, add_special_tokens=False).ids, int)
        parts = np.array_split(tokens, max(1, -(-len(tokens) // _WINDOW_TOKENS)))
        return [[self._first, *part.tolist(), self._last] for part in parts]

    def _states(self, windows: NDArray[np.int64]) -> Floats:
        count, length = windows.shape
        tokens = (
            self._weights["embeddings.word_embeddings.weight"][windows]
            + self._weights["embeddings.position_embeddings.weight"][:length]
            + self._weights["embeddings.token_type_embeddings.weight"][0]
        )
        states = [self._norm("embeddings", tokens.reshape(-1, WIDTH))]
        for layer in range(LAYERS):
            states.append(self._layer(f"encoder.layer.{layer}", states[-1], length))
        return np.stack(states, axis=1).reshape(count, length, LAYERS + 1, WIDTH)

    def _layer(self, name: str, state: Floats, length: int) -> Floats:
        query, key, value = (
            self._linear(f"{name}.attention.self.{part}", state)
            .reshape(-1, length, _HEADS, WIDTH // _HEADS)
            .swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(2, 3) * (WIDTH // _HEADS) ** -0.5
        attention = np.exp(scores - scores.max(-1, keepdims=True))
        attended = attention @ value / attention.sum(-1, keepdims=True)
        state = self._add(f"{name}.attention.output", state, attended.swapaxes(1, 2))
        wide = self._linear(f"{name}.intermediate.dense", state)
        gelu = 0.5 * wide * (1 + np.tanh(0.7978846 * wide * (1 + 0.044715 * wide * wide)))
        return self._add(f"{name}.output", state, gelu)

    def _add(self, name: str, state: Floats, update: Floats) -> Floats:
        projected = self._linear(f"{name}.dense", update.reshape(len(state), -1))
        return self._norm(name, state + projected)

    def _linear(self, name: str, inputs: Floats) -> Floats:
        return inputs @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _norm(self, name: str, state: Floats) -> Floats:
        scale, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        centred = state - state.mean(-1, keepdims=True)
        normed: Floats = centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-12)
        return normed * scale + bias


def load_encoder(hub: HubSettings) -> Encoder:
    """From the folder in CORRAL_ENCODER, or else the Hub's cache, which downloads it once."""
    with _loading:
        return _load(encoder_folder(hub))


def encoder_folder(hub: HubSettings) -> Path:
    if chosen := os.environ.get("CORRAL_ENCODER"):
        return Path(chosen).expanduser()
    from huggingface_hub import hf_hub_download

    endpoint = HubSession(hub, 0.1).endpoint
    token = hub.token != NO_TOKEN and (hub.token.get_secret_value() or None)
    try:
        paths = [
            hf_hub_download(REPO, name, revision=COMMIT, endpoint=endpoint, token=token)
            for name in _SHA256
        ]
    except Exception as error:  # Its own kinds, its HTTP client's, and the disk's.
        raise TransientError(
            f"Cannot download the encoder {REPO} from {endpoint} ({type(error).__name__}).",
            f"Check the network and the disk. Or run `{_DOWNLOAD}` elsewhere, copy that folder "
            "here, and name it in CORRAL_ENCODER.",
        ) from error
    return Path(paths[0]).parent


@cache
def _load(folder: Path) -> Encoder:
    return Encoder(*(_read(folder / name) for name in _SHA256))


def _read(path: Path) -> bytes:
    """A head knows only the weights that it was trained on. Others would score at random."""
    remedy = f"Run `{_DOWNLOAD}`, and name that folder in CORRAL_ENCODER."
    try:
        content = path.read_bytes()
    except OSError as error:
        raise RefusedError(
            f"Cannot read the encoder's {path}: {error.strerror}.", remedy
        ) from error
    if hashlib.sha256(content).hexdigest() != _SHA256[path.name]:
        raise RefusedError(f"{path} is not the file of {REPO} that Corral needs.", remedy)
    return content

import json
import threading

import pytest

from corral.basics.errors import RefusedError
from corral.checkpoints.contents import ModelContents
from corral.checkpoints.files import INDEX
from corral.checkpoints.inspection import inspect_model
from corral.engines.vllm.support import vllm_support
from corral.sources.hub import Hub
from corral.sources.pinned import PinnedSource
from corral.spec.settings.storage import HubSettings
from tests.standins.hub import Virtual
from tests.standins.shapes import raw_shard, repository

WHOLE = repository()["model.safetensors"]


def header(data_bytes=8, **changes):
    entry = {"dtype": "BF16", "shape": [2, 2], "data_offsets": [0, 8]} | changes
    return raw_shard(json.dumps({"w": entry}).encode(), data_bytes)


def claiming(header_bytes):
    return Virtual(header_bytes.to_bytes(8, "little") + b"{", 10**10)


@pytest.mark.parametrize(
    ("shard", "cause"),
    [
        (Virtual(WHOLE.head, WHOLE.size - 1), f"cut short.*needs {WHOLE.size:,}"),
        (WHOLE.head[:100], "cut short"),
        (b"", "cut short"),
        (Virtual(WHOLE.head, WHOLE.size + 3), "3 bytes more"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS pointer"),
        (b"PK\x03\x04 a pickle under another name", "not a safetensors file"),
        (raw_shard(b'{"w": ', 0), "not valid JSON"),
        (raw_shard(b'{"w": ' + b"[" * 100_000, 0), "not valid JSON"),
        (raw_shard(b'{"w": 1}', 0), "no dtype"),
        (raw_shard(b"{}", 0), "holds no weights"),
        (header(dtype="Q4_K"), "unknown type"),
        (header(shape=[-2, -2]), "impossible"),
        (header(shape=[2.0, 2]), "impossible"),
        (header(shape=[2**62] * 5000), "impossible"),
        (header(shape=[2000, 2000]), "does not match its shape"),
        (header(12, data_offsets=[4, 12]), "gap"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_shard_is_refused_by_name(preflight, shard, cause):
    with pytest.raises(RefusedError, match=cause) as refusal:
        preflight(repository() | {"model.safetensors": shard})
    assert "model.safetensors" in refusal.value.message


@pytest.mark.parametrize(("shards", "header_bytes"), [(1, 2**60), (1, 10**8), (8, 30 * 10**6)])
def test_oversized_headers_are_refused_unread(preflight, hub, shards, header_bytes):
    files = repository(shards=shards)
    files |= {name: claiming(header_bytes) for name in files if name.endswith(".safetensors")}
    with pytest.raises(RefusedError, match="over the limit"):
        preflight(files)
    assert hub.bytes_served < 10_000


def test_a_tensor_that_the_index_promises_must_be_there(preflight):
    files = repository(shards=2)
    index = json.loads(files[INDEX])
    index["weight_map"]["model.lost.weight"] = "model-00001-of-00002.safetensors"
    with pytest.raises(RefusedError, match=r"00001.*model\.lost\.weight"):
        preflight(files | {INDEX: json.dumps(index)})


def test_headers_are_read_in_parallel(hub):
    together = threading.Barrier(8, timeout=60)

    class Gathering(PinnedSource):
        def read(self, name, *span):
            if name.endswith(".safetensors"):
                together.wait()
            return super().read(name, *span)

    hub.publish("acme/model", repository(shards=8))
    client = Hub(HubSettings())
    engine = vllm_support("nvidia")
    checkpoint, _ = inspect_model(
        ModelContents(Gathering(client, client.pin("acme/model", "main"))), "none", engine
    )
    assert checkpoint.num_parameters == 1_693_184

"""The Store contract, and what only a bucket has to get right."""

import hashlib
import math

import pytest

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError, TransientError
from corral.sources.s3_client import S3Session
from corral.spec.settings.storage import StoreSettings
from corral.spec.weight_sets import WeightFile
from corral.weights.stores import s3
from corral.weights.stores.factory import open_store
from tests.fixtures.staging import MIB, noise


def described(content):
    digest = hashlib.sha256(content).hexdigest()
    return WeightFile(name="file", size=len(content), algorithm="sha256", hash=digest)


def opened(stager):
    return open_store(stager.settings, Deadline(math.inf, clock=stager.clock))


@pytest.fixture
def store(stager):
    store = opened(stager)
    store.prepare(0)
    return store


def keys(entries):
    return [entry.key for entry in entries]


def test_a_store_that_does_not_exist_yet_is_empty(stager):
    store = opened(stager)

    store.delete(["a/b"])
    store.abort_unfinished("a/")

    assert store.entries("a/") == store.unfinished("a/") == []
    assert store.read("a/b") is None
    assert not store.holds("a/b", described(b""))


def test_an_upload_takes_parts_in_any_order_and_is_invisible_until_complete(store):
    content = memoryview(noise(5 * MIB + 7))
    upload = store.begin("a/file", described(content))
    upload.write(2, 5 * MIB, content[5 * MIB :])
    upload.write(1, 0, content[: 5 * MIB])
    assert (store.entries("a/"), len(store.unfinished("a/"))) == ([], 1)

    upload.complete()

    chunks = {}
    store.stream(
        "a/file", range(3, 5 * MIB + 5), lambda at, chunk: chunks.update({at: bytes(chunk)})
    )
    assert b"".join(chunks.values()) == content[3 : 5 * MIB + 5]
    assert all(content[at : at + len(chunk)] == chunk for at, chunk in chunks.items())
    assert store.describe("a/file") == described(content).model_copy(update={"name": "a/file"})
    assert store.describe("a/other") is None
    assert store.read("a/file") == content
    assert store.holds("a/file", described(content))
    assert store.unfinished("a/") == []


def test_aborting_a_prefix_spares_its_neighbour(store):
    aborted = store.begin("a/file", described(b"x"))
    store.begin("ab/file", described(b"x"))

    store.abort_unfinished("a/")

    assert (len(store.unfinished("a/")), len(store.unfinished("ab/"))) == (0, 1)
    with pytest.raises(TransientError):
        aborted.write(1, 0, memoryview(b"x"))
    aborted.abort()


def test_only_the_right_content_is_held_or_copied(store):
    store.put("a/file", memoryview(b"right"), described(b"right"))

    assert not store.holds("a/file", described(b"wrong"))
    assert not store.copy("a/file", "b/wrong", described(b"wrong"))
    assert not store.copy("a/gone", "b/gone", described(b"right"))
    assert store.copy("a/file", "b/file", described(b"right"))
    assert store.holds("b/file", described(b"right"))
    assert keys(store.entries("b/") + store.unfinished("b/")) == ["b/file"]


def test_reading_past_the_end_is_an_error_and_not_stale_bytes(store):
    store.put("a/file", memoryview(b"short"))

    with pytest.raises(PermanentError, match="cut short"):
        store.stream("a/file", range(9), lambda *_: None)


@pytest.mark.slow
class TestBucket:
    @pytest.fixture
    def store(self, to_bucket):
        store = opened(to_bucket)
        store.prepare(0)
        return store

    def test_the_bucket_is_created_only_when_it_is_missing(self, store, proxy, minio):
        store.prepare(0)

        assert proxy.count(f"PUT /{minio.name}$") == 1

    def test_another_buckets_uploads_are_not_ours(self, store, minio):
        minio.client.create_bucket(Bucket=f"{minio.name}-other")
        minio.client.create_multipart_upload(Bucket=f"{minio.name}-other", Key="models/a/file")

        assert store.unfinished("a/") == []

    def test_a_bucket_is_created_in_its_region(self, to_bucket, proxy):
        to_bucket.settings = to_bucket.settings.model_copy(update={"region": "eu-west-3"})
        opened(to_bucket).prepare(0)

        assert b"<LocationConstraint>eu-west-3<" in proxy.last_body

    def test_a_large_file_is_copied_in_parts_without_passing_through_us(
        self, store, proxy, monkeypatch
    ):
        monkeypatch.setattr(s3, "COPY_PART_BYTES", 5 * MIB)
        content = noise(11 * MIB)
        store.put("a/file", memoryview(content), described(content))
        proxy.bytes_received = 0

        assert store.copy("a/file", "b/file", described(content))

        assert proxy.count("COPY .*partNumber") == 3
        assert proxy.bytes_received < 1000
        assert store.holds("b/file", described(content))
        assert store.read("b/file") == content

    def test_1001_keys_are_listed_and_go_in_two_batches(self, store, proxy, minio):
        for number in range(1001):
            minio.client.put_object(Bucket=minio.name, Key=f"models/a/{number}")
        listed = keys(store.entries("a/"))

        store.delete(listed)

        assert (len(listed), proxy.count(r"POST .*\?delete"), minio.keys()) == (1001, 2, [])

    def test_bulk_delete_works_on_a_store_that_demands_content_md5(self, store, proxy, minio):
        store.put("a/file", memoryview(b"x"))
        demand = proxy.faults.add("demand-md5", on=r"\?delete", times=math.inf)

        store.delete(["a/file"])

        assert (demand.hits, minio.keys()) == (1, [])

    @pytest.mark.parametrize(
        ("code", "error"), [("AccessDenied", PermanentError), ("InternalError", TransientError)]
    )
    def test_a_key_that_fails_inside_a_200_is_reported(self, store, proxy, code, error):
        body = f"<DeleteResult><Error><Key>a/b</Key><Code>{code}</Code></Error></DeleteResult>"
        proxy.faults.add(200, on=r"\?delete", body=body.encode())

        with pytest.raises(error, match=f"did not delete 1 of 2 objects:\n  a/b: {code}"):
            store.delete(["a/a", "a/b"])

    @pytest.mark.parametrize(
        ("addressing", "url"),
        [("path", "http://store.test/models/key"), ("virtual", "http://models.store.test/key")],
    )
    def test_addressing_decides_where_the_bucket_goes(self, minio, addressing, url):
        settings = StoreSettings(
            url="s3://models", endpoint="http://store.test", addressing=addressing
        )
        client = S3Session(settings, Deadline(1), timeout_seconds=1).client

        signed = client.generate_presigned_url("get_object", {"Bucket": "models", "Key": "key"})

        assert signed.startswith(f"{url}?")

"""Faults of the Hub and of the store, in the middle of staging."""

import math
import threading

import pytest

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError, TransientError
from corral.weights.stores import s3
from tests.fixtures.staging import MIB, REPO, model_files, noise
from tests.programs import free_port

SECOND_PART = r"PUT .*partNumber=2"
SECOND_RANGE = f"file model.safetensors {8 * MIB}"


@pytest.fixture
def survives(hub):
    """Publishes a model of three parts. Call it to stage the model and compare every byte."""
    hub.publish(REPO, files := model_files())

    def stage_and_compare(stager, *faults):
        weights = stager.weights()
        stager.stage(weights)
        assert all(fault.hits for fault in faults)
        assert stager.contents(weights) == files
        assert "unfinished" not in stager.left_behind(weights)

    return stage_and_compare


def test_the_parts_of_one_file_are_read_at_the_same_time(hub, to_folder, survives):
    both_in_flight = threading.Barrier(2, timeout=20)

    survives(to_folder, hub.faults.add("call", "file model", 2, 1, action=both_in_flight.wait))

    assert not both_in_flight.broken


def test_a_reset_download_goes_on_from_where_it_broke(hub, to_folder, survives):
    survives(to_folder, hub.faults.add("reset", on=SECOND_RANGE))

    assert hub.served["model.safetensors"] < 24 * MIB


@pytest.mark.slow
def test_a_stream_that_goes_silent_is_read_again(hub, to_folder, survives):
    to_folder.timeout_seconds = 1

    survives(to_folder, hub.faults.add("silence", on=SECOND_RANGE))


@pytest.mark.parametrize("on", ["api", "resolve model", SECOND_RANGE])
@pytest.mark.parametrize("headers", [{"RateLimit": '"api";r=0;t=217'}, {"Retry-After": "217"}])
def test_a_429_is_waited_out_for_as_long_as_it_says(hub, to_folder, survives, on, headers):
    survives(to_folder, hub.faults.add(429, on=on, headers=headers))

    assert to_folder.clock.now == 217


def test_one_link_serves_every_part_of_a_file(hub, to_folder, survives):
    survives(to_folder)

    assert hub.resolves == {"config.json": 1, "model.safetensors": 1}


@pytest.mark.parametrize("status", [405, 501])
def test_a_mirror_that_refuses_head_is_still_read(hub, to_folder, survives, status):
    survives(to_folder, hub.faults.add(status, on="resolve model"))


def test_an_expired_link_is_resolved_again(hub, to_folder):
    hub.publish(REPO, files := model_files(40 * MIB))
    to_folder.settings = to_folder.settings.model_copy(update={"buffer_mib": 16})
    weights = to_folder.weights()

    to_folder.stage(weights, on_progress=lambda progress: hub.expire_links())

    assert hub.resolves["model.safetensors"] > 1
    assert to_folder.contents(weights) == files


def test_one_range_answered_with_the_whole_file_is_read_from_the_right_place(
    hub, to_folder, survives
):
    survives(to_folder, hub.faults.add("ignore-range", on=SECOND_RANGE))


@pytest.mark.slow
def test_a_server_that_never_honours_ranges_is_not_read_from_the_start_for_each_part(
    hub, to_folder
):
    hub.publish(REPO, files := model_files(96 * MIB))
    to_folder.settings = to_folder.settings.model_copy(update={"buffer_mib": 32})
    ignored = hub.faults.add("ignore-range", on="file model", times=math.inf)
    weights = to_folder.weights()

    to_folder.stage(weights)

    assert ignored.hits <= 2  # One for each reader, against 12 parts.
    assert to_folder.contents(weights) == files


def test_a_small_file_that_arrives_compressed_is_stored_plain(hub, to_folder, survives):
    survives(to_folder, hub.faults.add("gzip", on="file config.json"))


def test_a_file_that_is_not_of_its_listed_size_is_named(hub, to_folder):
    hub.publish(REPO, model_files(100))
    hub.faults.add(200, on="file config.json", times=math.inf)

    with pytest.raises(PermanentError, match=r"config\.json does not have the size"):
        to_folder.stage(to_folder.weights())


def test_a_hub_that_stays_down_is_a_transient_failure_that_leaves_no_upload(hub, stager):
    hub.publish(REPO, {"model.safetensors": noise(20 * MIB)})
    hub.faults.add(502, on=SECOND_RANGE, times=math.inf)

    with pytest.raises(TransientError, match="status 502"):
        stager.stage(stager.weights())

    assert stager.left_behind(stager.weights()) == []


def test_the_token_goes_to_the_hub_and_not_to_its_file_server(hub, to_folder, monkeypatch):
    hub.publish(REPO, files := model_files(), access="private")
    monkeypatch.setenv("HF_TOKEN", hub.token)

    to_folder.stage(to_folder.weights())

    assert to_folder.contents(to_folder.weights()) == files
    assert hub.tokens_at_file_server == []


@pytest.mark.slow
class TestBucket:
    def test_a_reset_part_and_then_one_403_cost_only_that_part(
        self, hub, proxy, to_bucket, survives
    ):
        reset = proxy.faults.add("reset", on=SECOND_PART)
        refusal = proxy.faults.add(403, on=SECOND_PART, code="SignatureDoesNotMatch")

        survives(to_bucket, reset, refusal)

        assert [proxy.count(f"partNumber={number}") for number in (1, 2, 3)] == [1, 3, 1]
        assert hub.served["model.safetensors"] == 20 * MIB

    @pytest.mark.parametrize(
        "on", ["GET", r"POST .*\?uploads", SECOND_PART, "POST .*uploadId", "PUT .*manifest"]
    )
    def test_slow_down_is_obeyed_with_growing_waits(self, proxy, to_bucket, survives, on):
        survives(to_bucket, proxy.faults.add(503, on=on, times=4, code="SlowDown"))

        assert to_bucket.clock.now > 0.7 * (0.25 + 0.5 + 1 + 2)

    @pytest.mark.parametrize("on", [SECOND_PART, "PUT .*config.json"])
    def test_a_byte_flipped_on_the_way_to_the_store_is_caught(self, proxy, to_bucket, survives, on):
        survives(to_bucket, proxy.faults.add("flip", on=on))

    @pytest.mark.parametrize("on", [r"POST .*\?uploads", SECOND_PART, "POST .*uploadId"])
    def test_a_request_that_worked_but_lost_its_answer_does_no_harm(
        self, proxy, to_bucket, survives, on
    ):
        survives(to_bucket, proxy.faults.add("lose-answer", on=on))

    def test_a_store_that_knows_no_crc_is_sent_md5(self, proxy, to_bucket, survives):
        survives(to_bucket, proxy.faults.add("demand-md5", "PUT .*/weights/", math.inf))

    def test_a_completion_that_fails_inside_a_200_is_repeated(self, proxy, to_bucket, survives):
        survives(to_bucket, proxy.faults.add(200, on="POST .*uploadId", code="InternalError"))

    def test_a_store_that_goes_silent_is_asked_again(self, proxy, to_bucket):
        deadline = Deadline(math.inf, clock=to_bucket.clock)
        store = s3.S3Store(to_bucket.settings, deadline, timeout_seconds=1)
        store.prepare(0)
        silence = proxy.faults.add("silence", on="PUT")

        store.put("key", memoryview(b"content"))

        assert (silence.hits, store.read("key")) == (1, b"content")

    def test_the_parts_of_one_file_are_written_at_the_same_time(self, proxy, to_bucket, survives):
        all_in_flight = threading.Barrier(3, timeout=60)

        survives(to_bucket, proxy.faults.add("call", "partNumber", 3, action=all_in_flight.wait))

        assert not all_in_flight.broken

    @pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
    def test_wrong_credentials_fail_at_the_first_request(
        self, hub, proxy, to_bucket, monkeypatch, variable
    ):
        hub.publish(REPO, model_files(100))
        monkeypatch.setenv(variable, "not-the-right-one")

        with pytest.raises(PermanentError, match="rejects the credentials") as caught:
            to_bucket.stage(to_bucket.weights())

        assert "not-the-right-one" not in str(caught.value)
        assert (len(proxy.requests), hub.bytes_served) == (1, 0)

    def test_missing_credentials_say_which_to_set(self, hub, to_bucket, monkeypatch):
        hub.publish(REPO, model_files(100))
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")

        with pytest.raises(PermanentError, match=r"no credentials.*\n.*AWS_ACCESS_KEY_ID"):
            to_bucket.stage(to_bucket.weights())

    def test_a_full_store_fails_at_once_and_publishes_nothing(self, hub, proxy, to_bucket):
        hub.publish(REPO, {"model.safetensors": noise(20 * MIB)})
        full = proxy.faults.add(507, on=SECOND_PART, times=math.inf, code="XMinioStorageFull")

        with pytest.raises(PermanentError, match="is full"):
            to_bucket.stage(to_bucket.weights())

        assert full.hits == 1
        assert to_bucket.left_behind(to_bucket.weights()) == []

    def test_a_store_that_never_answered_is_given_up_quickly(self, hub, to_bucket):
        hub.publish(REPO, model_files(100))
        nowhere = {"endpoint": f"http://127.0.0.1:{free_port()}"}
        to_bucket.settings = to_bucket.settings.model_copy(update=nowhere)

        with pytest.raises(TransientError, match="Cannot reach the store"):
            to_bucket.stage(to_bucket.weights())

        assert to_bucket.clock.now < 1

    def test_a_key_that_may_not_list_uploads_can_still_stage(self, proxy, to_bucket, survives):
        survives(to_bucket, proxy.faults.add(403, on=r"GET .*\?uploads", code="AccessDenied"))

    def test_a_store_that_will_not_copy_gets_the_file_from_the_hub(
        self, hub, proxy, to_bucket, survives
    ):
        hub.publish("acme/older", model_files() | {"config.json": b"{}"})
        to_bucket.stage(to_bucket.weights("acme/older"))

        survives(to_bucket, proxy.faults.add(501, on="COPY", code="NotImplemented"))

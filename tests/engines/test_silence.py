"""A timeout is the server's silence, and not the length of its answer."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from corral.basics.errors import TransientError
from tests.fixtures.chat import served
from tests.fixtures.gateway import HELLO
from tests.programs import wait_until

pytestmark = pytest.mark.slow

TIMEOUT_SECONDS = 2


def test_answers_that_outlast_the_timeout_are_given_while_the_server_works(
    make_plain, engine_server
):
    engine_server.replies = itertools.repeat("and on " * 20)
    engine_server.latency_seconds = 2.4  # Half of it comes before a stream's first word.
    responder = make_plain(timeout_seconds=TIMEOUT_SECONDS)
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda it: served(responder, messages=HELLO, stream=it), (False, True))
        assert [answer[-1]["usage"]["completion_tokens"] for answer in answers] == [40, 40]


def test_a_request_may_queue_behind_a_long_answer_but_not_behind_a_hang(make_plain, engine_server):
    engine_server.dialect, engine_server.replies = "transformers", itertools.repeat("and on " * 20)
    engine_server.latency_seconds, engine_server.faults = 2.4, [None, "hang"]
    talking, waiting = make_plain(), make_plain(timeout_seconds=TIMEOUT_SECONDS)
    with ThreadPoolExecutor() as pool:
        long = pool.submit(served, talking, messages=HELLO)
        wait_until(lambda: engine_server.requests, pause_seconds=0.01)
        with pytest.raises(TransientError, match="did not answer within"):
            served(waiting, messages=HELLO)
        assert long.done()

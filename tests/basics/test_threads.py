import subprocess
import sys
import threading
from contextvars import ContextVar
from queue import SimpleQueue

import pytest

from corral.basics.clock import Deadline
from corral.basics.errors import DeadlineError, SupersededError
from corral.basics.threads import Pool, in_parallel


def test_results_keep_their_order_when_later_items_finish_first():
    done = [threading.Event() for _ in range(4)]
    done[3].set()

    def work(number):
        assert done[number + 1].wait(60)
        done[number].set()
        return number

    assert list(in_parallel(work, range(3))) == [0, 1, 2]
    assert list(in_parallel(work, [])) == []


def test_the_callers_context_reaches_the_threads():
    run = ContextVar("run", default="none")
    run.set("ours")
    assert list(in_parallel(lambda _: run.get(), range(2))) == ["ours", "ours"]


def test_nothing_is_begun_after_an_error():
    begun = []

    def work(number):
        begun.append(number)
        return 1 / (number - 1)

    with pytest.raises(ZeroDivisionError):
        list(in_parallel(work, range(9), threads=1))
    assert begun == [0, 1]


def test_an_error_waits_for_running_calls_and_is_the_earliest_items():
    together, threads = threading.Barrier(2, timeout=60), {}

    def work(name):
        threads[name] = threading.current_thread()
        together.wait()
        if name == "slow":
            threads["quick"].join(60)  # It ends only once the caller has seen its error.
        raise ValueError(name)

    with pytest.raises(ValueError, match="slow"):
        list(in_parallel(work, ["slow", "quick"]))
    assert not threads["slow"].is_alive()


def test_a_guard_ends_the_wait_for_a_hung_call_and_nothing_more_is_begun():
    release, begun = threading.Event(), []

    def hang(_):
        begun.append(threading.current_thread())
        release.wait()

    def guard():
        if begun:
            raise SupersededError("Torn down.")

    with pytest.raises(SupersededError):
        list(in_parallel(hang, range(9), 1, Deadline(3600, guard=guard), "an answer"))
    release.set()
    begun[0].join(60)
    assert len(begun) == 1


def test_a_hung_call_does_not_hold_the_process():
    script = (
        "import time\n"
        "from corral.basics.clock import Deadline\n"
        "from corral.basics.threads import in_parallel\n"
        "list(in_parallel(time.sleep, [3600], 1, Deadline(0.2), 'an answer'))"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert DeadlineError.__name__.encode() in ended.stderr


def test_pools_that_share_their_errors_stop_together():
    errors, ran = [], SimpleQueue()
    failing, other = Pool(1, errors), Pool(1, errors)
    other.submit(lambda: ran.put(threading.current_thread()))
    thread = other.take(ran, Deadline(60), "a job")
    failing.submit(int, "not a number")
    with pytest.raises(ValueError):
        other.take(ran, Deadline(60), "a job")
    other.submit(ran.put, "too late")
    thread.join(60)
    assert ran.empty()
    failing.close()

import threading

import pytest

from corral.basics.clock import Deadline
from corral.basics.errors import DeadlineError, PermanentError, SupersededError
from corral.basics.text_tables import as_markdown
from corral.checks.presentation import stress_sections
from corral.checks.stress import require_pass, run_stress_check
from corral.spec.settings.checks import StressPolicy

PATIENT = {"max_p95_seconds": 600, "tail_floor_seconds": 600, "warmup_requests": 0}


def check(responder, deadline=None, **changes):
    policy = StressPolicy(
        **{"requests": 4, "concurrency": (), "min_sanity": 0, **PATIENT, **changes}
    )
    return run_stress_check(responder, policy, deadline or Deadline(600))


def test_prompts_vary_up_to_the_real_length_with_the_real_best_of(make_responder, engine_server):
    responder = make_responder(best_of=3, max_input_tokens=1500)
    report = check(responder, requests=10)
    assert (report.requests, report.failures, report.best_of, report.violations) == (10, 0, 3, ())
    *loaded, end_of_turn = engine_server.requests
    assert [len(body["prompt"].encode()) + 1 for body in loaded] == [*report.input_tokens]
    assert min(report.input_tokens) < 400 and 1490 < max(report.input_tokens) <= 1500
    assert {(body["n"], body["max_tokens"]) for body in loaded} == {(3, 64)}
    assert (end_of_turn["n"], end_of_turn["temperature"]) == (1, 0)
    assert report.max_concurrency is None


def test_a_repeated_check_gives_a_prefix_cache_nothing(make_responder, engine_server):
    for _ in range(2):
        check(make_responder())
    assert len({body["prompt"][:32] for body in engine_server.requests if body["temperature"]}) == 8


def test_the_warm_up_is_reported_apart_and_not_held_against_the_model(
    make_responder, engine_server
):
    engine_server.faults = ["error", 0.05]
    report = check(make_responder(), warmup_requests=2)
    assert report.warmup_seconds[0] is None and report.warmup_seconds[1] >= 0.05
    assert (len(report.latencies_seconds), report.violations) == (4, ())


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("error", "answered 500"),
        ("empty", "The reply was empty"),
        ("degenerate", "The reply was degenerate"),
        ("too_few", "finished 1 of 2 choices"),
        ("hang", "did not answer within"),
    ],
)
def test_the_failure_gate_refuses_as_soon_as_it_must(make_responder, engine_server, fault, cause):
    engine_server.fault = fault
    responder = make_responder(0.05 if fault == "hang" else 60, best_of=2)
    report = check(responder, requests=20, concurrency=[4])
    with pytest.raises(PermanentError, match=f"(?s)2 of 2 requests failed.*2 x .*{cause}"):
        require_pass(report)
    assert len(engine_server.requests) <= 2


def test_the_p95_gate_refuses_a_slow_server(make_responder, engine_server):
    engine_server.latency_seconds = 0.03
    with pytest.raises(PermanentError, match=r"max_p95_seconds is 0\.02"):
        require_pass(check(make_responder(), max_p95_seconds=0.02))


@pytest.mark.slow
def test_the_tail_gate_refuses_a_server_that_sometimes_stalls(make_responder, engine_server):
    engine_server.faults = [None, 1.5]
    with pytest.raises(PermanentError, match="times the median"):
        require_pass(check(make_responder(), requests=9, tail_floor_seconds=0))


def test_a_server_that_hangs_ends_the_check_at_its_deadline(make_responder, engine_server):
    engine_server.fault = "hang"
    with pytest.raises(DeadlineError, match="the model to answer"):
        check(make_responder(timeout_seconds=3600), Deadline(0.1))


def test_a_teardown_ends_the_check(make_responder, engine_server):
    def guard():
        if engine_server.requests:
            raise SupersededError("Torn down.")

    engine_server.fault = "hang"
    with pytest.raises(SupersededError):
        check(make_responder(timeout_seconds=3600), Deadline(3600, guard=guard))


@pytest.mark.slow
def test_the_sweep_really_has_that_many_requests_in_flight(make_responder, engine_server):
    together, answer = threading.Barrier(6, timeout=60), engine_server.answer

    def answer_when_all_have_come(call):
        if 2 < len(engine_server.requests) <= 8:
            together.wait()
        answer(call)

    engine_server.answer = answer_when_all_have_come
    report = check(make_responder(), requests=1, concurrency=[6])
    (level,) = report.sweep
    assert (level.requests, level.failures, report.max_concurrency) == (24, 0, 6)
    assert level.first_token_p50_seconds > 0 and level.tokens_per_second > 0
    assert "Concurrency sweep" in as_markdown(stress_sections(report))


@pytest.mark.slow
def test_the_sweep_ends_at_the_first_load_that_is_too_much(make_responder, engine_server):
    engine_server.faults = [None] * (4 + 1 + 8)
    engine_server.fault = "error"
    report = check(make_responder(), concurrency=[8, 2, 3])
    assert [(level.concurrency, level.within_limits) for level in report.sweep] == [
        (2, True),
        (3, False),
    ]
    assert (report.max_concurrency, report.violations) == (2, ())


@pytest.mark.slow
def test_a_server_that_the_sweep_kills_is_refused(make_responder, engine_server):
    engine_server.faults = [None] * (4 + 1)
    engine_server.fault, engine_server.spare_probes = "drop", False
    with pytest.raises(PermanentError, match="stopped answering under load"):
        require_pass(check(make_responder(), concurrency=[2]))

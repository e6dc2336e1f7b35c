import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.basics.clock import Deadline
from corral.basics.errors import DeadlineError, PermanentError
from corral.basics.text_tables import as_markdown
from corral.checks.presentation import stress_sections
from corral.checks.sanity import PROBES, continues_with
from corral.checks.stress import require_pass, run_stress_check
from corral.spec.settings.checks import StressPolicy

LOG = ["Loading weights", "WARNING: some were not used"]


def check(responder, seconds=600, **changes):
    quick = {"requests": 1, "warmup_requests": 0, "concurrency": (), "max_p95_seconds": 600}
    return run_stress_check(
        responder, StressPolicy(**quick | changes), Deadline(seconds), lambda: LOG
    )


def test_the_probes_come_first_greedy_and_free_of_the_submissions_settings(
    make_responder, engine_server
):
    report = check(make_responder(best_of=3, stopping_words=[","], frequency_penalty=2))
    assert (report.sanity, report.violations, report.server_log) == (1, (), ())
    probes = engine_server.requests[: len(PROBES)]
    assert [body["prompt"] for body in probes] == [probe.prompt for probe in PROBES]
    sent = {(b["temperature"], b["n"], b["frequency_penalty"], *b["stop"]) for b in probes}
    assert sent == {(0, 1, 0)}
    shown = as_markdown(stress_sections(report))
    assert all(probe.prompt in shown for probe in PROBES)


def test_a_model_that_talks_fluent_nonsense_fails_before_any_request(make_responder, engine_server):
    engine_server.senseless = True
    report = check(make_responder())
    assert (report.sanity, report.requests, len(engine_server.requests)) == (0, 0, 10)
    with pytest.raises(PermanentError, match=r"(?s)0 of 10 sanity.*I was hoping.*were not used"):
        require_pass(report)
    assert LOG[1] in as_markdown(stress_sections(report))
    assert check(make_responder(), min_sanity=0).violations == ()


@pytest.mark.parametrize(("misses", "passes"), [(1, True), (3, True), (4, False)])
def test_a_few_misses_fail_no_model(make_responder, engine_server, misses, passes):
    engine_server.faults = ["empty"] * misses
    report = check(make_responder())
    assert (report.sanity, not report.violations) == ((10 - misses) / 10, passes)


def test_a_dead_server_is_not_asked_all_ten(make_responder, engine_server):
    engine_server.fault, engine_server.spare_probes = "error", False
    with pytest.raises(PermanentError, match=r"(?s)answered 500.*Read the server's log"):
        require_pass(check(make_responder()))
    assert len(engine_server.requests) == 4


def test_a_failed_check_keeps_the_bad_replies_and_the_log(make_responder, engine_server):
    engine_server.fault = "degenerate"
    report = check(make_responder())
    assert ([each.reply for each in report.bad_replies], [*report.server_log]) == (["!" * 64], LOG)
    with pytest.raises(PermanentError, match=r"(?s)!{64}.*were not used"):
        require_pass(report)


def test_a_check_that_runs_out_of_time_keeps_the_log(make_responder, engine_server):
    engine_server.fault, engine_server.spare_probes = "hang", False
    with pytest.raises(DeadlineError, match="were not used"):
        check(make_responder(timeout_seconds=3600), seconds=0.1)


@given(st.sampled_from(PROBES), st.text(" ,.\n", max_size=3), st.text("ab1 ", max_size=8))
def test_a_reply_must_begin_with_the_whole_expected_word(probe, spacing, rest):
    assert continues_with(probe.expected, f"{spacing}{probe.expected.upper()}, {rest}")
    assert not continues_with(probe.expected, f"{spacing}{probe.expected}0{rest}")
    assert not continues_with(probe.expected, f"no {probe.expected}")


@pytest.mark.slow
@pytest.mark.torch
def test_a_real_model_with_a_random_head_fails(real_model_folder, real_engine, tmp_path):
    """That the sound one passes is part of its deploy; benchmarks/sanity.py has more faults."""
    from tests.standins.damage import probe_model, with_random_head

    broken = with_random_head(real_model_folder, tmp_path / "broken")
    probes = probe_model(broken, real_engine(broken))
    assert [(probe.passed, probe.error) for probe in probes] == [(False, None)] * 10

import json
from pathlib import Path

import pytest

from corral.checks.gates import Measurement, summarize, summarize_level
from corral.spec.settings.checks import StressPolicy
from corral.spec.settings.cluster import LOCAL, read_cluster_file

ROOT = Path(__file__).parents[2]
RUNS = json.loads((ROOT / "tests/data/stress-runs.json").read_text())
KUBERNETES = read_cluster_file(ROOT / "examples/cluster-h200.yaml").policy.stress


def report_of(latencies, policy=KUBERNETES, failures=0):
    failed = [Measurement(0.01, "Broken.")] * failures
    return summarize([*map(Measurement, latencies), *failed], policy)


@pytest.mark.parametrize("run", RUNS)
def test_the_arithmetic_reproduces_production_runs(run):
    report = report_of(run["latencies_seconds"])
    assert report.percentiles == pytest.approx(run["percentiles"], rel=1e-12)
    assert report.mean == pytest.approx(run["mean"], rel=1e-12)
    assert (report.requests, report.failures) == (30, 0)


def test_kubernetes_defaults_pass_the_steady_run_and_refuse_the_one_with_a_tail():
    steady, spiky = (report_of(run["latencies_seconds"]).violations for run in RUNS)
    assert steady == ()
    assert spiky == (
        "p95 is 9.33 s, and max_p95_seconds is 5",
        "p95 is 4.3 times the median, and max_tail_ratio is 3",
    )


@pytest.mark.parametrize(
    ("latencies", "failures", "gates"),
    [
        ([1] * 29, 1, []),
        ([1] * 28, 2, ["max_failure_rate"]),
        ([5] * 30, 0, []),
        ([5.1] * 30, 0, ["max_p95_seconds"]),
        ([1] * 27 + [4] * 3, 0, ["max_tail_ratio"]),
        ([0.1] * 27 + [1] * 3, 0, []),
    ],
)
def test_each_gate_refuses_alone(latencies, failures, gates):
    violations = report_of(latencies, failures=failures).violations
    assert all(gate in violation for gate, violation in zip(gates, violations, strict=True))


def test_with_no_success_there_is_no_latency_and_no_pass():
    report = report_of([], StressPolicy(max_failure_rate=0.99), failures=3)
    assert (report.percentiles, report.mean, report.tail_ratio) == ({}, None, None)
    assert report.violations
    assert report.failure_causes == {"Broken.": 3}


def test_local_defaults_allow_for_a_cpu_that_turns_busy():
    assert not report_of([3] * 8 + [60] * 2, LOCAL.policy.stress).violations
    assert not report_of([30, 55, 400], LOCAL.policy.stress).violations


def test_a_load_level_reports_throughput_and_time_to_first_token():
    measurements = [Measurement(2, None, 9, 100, first) for first in (None, 0.2, 0.4, None)]
    level = summarize_level(measurements, 2, 4, KUBERNETES)
    assert (level.tokens_per_second, level.within_limits) == (100, True)
    assert level.first_token_p50_seconds == pytest.approx(0.3)
    assert not summarize_level([Measurement(6)], 2, 6, KUBERNETES).within_limits

"""Isolates every test from the machine and loads the fixtures in tests/fixtures/."""

import gc
import math
import os
import pkgutil
import signal
import tempfile
from pathlib import Path

import certifi
import pytest
from hypothesis import HealthCheck, settings

for name in list(os.environ):
    if name.startswith(("PREFECT_", "AWS_", "CORRAL_")) and not name.startswith("CORRAL_TEST_"):
        del os.environ[name]
# Tests start hundreds of interpreters, and each would compile Corral anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# A shell has its background jobs ignore Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.set_threshold(100_000)  # As `corral` does. With Prefect and torch, a collection is slow.
_prefect_home = tempfile.TemporaryDirectory(prefix="corral-tests-")
# Each of Prefect's clients loads every authority in this file, though no test's server has TLS.
_authority = Path(_prefect_home.name, "authority.pem")
_authority.write_text("".join(certifi.contents().partition("-----END CERTIFICATE-----")[:2]))
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    KUBECONFIG=os.devnull,
    CUDA_VISIBLE_DEVICES="",
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_API_SSL_CERT_FILE=str(_authority),
    PREFECT_LOGGING_COLORS="false",
    PREFECT_HOME=_prefect_home.name,
    PREFECT_SERVER_ALLOW_EPHEMERAL_MODE="false",
    PYDANTIC_DISABLE_PLUGINS="1",  # Looking for them reads every installed package's metadata.
    OMP_NUM_THREADS="1",
    COLUMNS="160",
)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

_LONGEST = (
    *("flows on kubernetes", "kubernetes", "test_up", "torch"),
    *("test_deploy", "test_worker", "test_races", "test_upgrade"),
)

pytest_plugins = [
    f"tests.fixtures.{module.name}"
    for module in pkgutil.iter_modules([str(Path(__file__).parent / "fixtures")])
]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CORRAL_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """What is slow to start is started by few workers. The longest groups go first."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group_of(item)))
    slow = {_group_of(item) for item in items if item.get_closest_marker("slow")}
    ranks = dict.fromkeys(slow, len(_LONGEST)) | {name: n for n, name in enumerate(_LONGEST)}
    items.sort(key=lambda item: ranks.get(_group_of(item), math.inf))


def _group_of(item):
    needs_kubernetes = (
        "control_plane" in item.fixturenames or "kserve" in item.name.partition("[")[2]
    )
    marks = {mark.name for mark in item.iter_markers()}
    if "slow" in marks and "chaos" not in marks:
        if needs_kubernetes:  # As one group, these would run on when the other workers are done.
            runs_flows = item.path.parent.name in ("flows", "recovery")
            return "flows on kubernetes" if runs_flows else "kubernetes"
        if "torch" in marks:
            return "torch"
    return item.path.stem


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk all that was imported.


def pytest_sessionfinish():
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skipped test is a failure: {report.longrepr}"
    return report

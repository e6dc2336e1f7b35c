import pytest
import yaml

from tests.fixtures.preflight import EXAMPLES
from tests.standins.shapes import repository

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("cluster", ["h200", "mi300x"])
def test_the_api_server_accepts_what_render_prints(corral, hub, control_plane, tmp_path, cluster):
    hub.publish("01-ai/Large.Model", repository())
    file = EXAMPLES / f"cluster-{cluster}.yaml"
    printed = corral("render", "01-ai/Large.Model", "--cluster", file).stdout
    job, service = yaml.safe_load_all(printed)
    assert job["metadata"]["name"] == service["metadata"]["name"] + "-uploader"
    assert "--tensor-parallel-size=1" in service["spec"]["predictor"]["containers"][0]["args"]

    (tmp_path / "both.yaml").write_text(printed)
    strictly = "--dry-run=server", "--validate=strict", "--warnings-as-errors"
    accepted = control_plane.kubectl("create", *strictly, "-f", tmp_path / "both.yaml")
    assert accepted.count("created") == 2


def test_render_needs_no_prefect_and_leaves_nothing(corral, hub, home, monkeypatch):
    hub.publish("acme/model", repository())
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    result = corral("render", "acme/model", "--cluster", EXAMPLES / "cluster-h200.yaml")
    assert " prefect\n" not in result.stderr
    assert " jinja2\n" in result.stderr
    assert not home.exists()

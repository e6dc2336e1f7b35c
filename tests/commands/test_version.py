import tomllib

from tests.programs import ROOT


def test_the_version_is_the_project_s(corral):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert corral("--version").stdout.strip() == project["version"]

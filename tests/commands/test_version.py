import json
import re

import pytest

from corral.basics.errors import PermanentError
from corral.basics.version import EXPECT_THIS_VERSION, VERSION, check_version
from corral.spec.settings.kserve import KServeSettings
from tests.programs import ROOT


def test_the_command_prints_the_version(corral):
    assert corral("--version").stdout.strip() == VERSION


def test_every_image_in_ops_and_the_manual_has_the_version_as_its_tag():
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("ops/*/*")]
    text = "\n".join(file.read_text() for file in [*files, *ROOT.glob("examples/*.yaml")])
    assert set(re.findall(r"(?:\bcorral:|newTag: )(\d[\d.]*\d)", text)) == {VERSION}


def test_the_default_image_is_stored_without_its_version():
    assert KServeSettings().model_dump()["image"] == ""
    assert KServeSettings(image="").image == KServeSettings().image == f"corral:{VERSION}"
    assert KServeSettings(image="acme/corral:1").model_dump()["image"] == "acme/corral:1"


def test_a_pod_of_another_version_says_so_before_it_reads_its_options(corral):
    printed = corral("stage", "a/b", "--novel", "--json", "--expect-version=9.0.0", status=1).stdout
    message = json.loads(printed)["error"]["message"]
    assert message == f"The pod's image holds Corral {VERSION}, but Corral 9.0.0 made the pod."


def test_only_a_newer_fetch_goes_on_in_a_pod_of_another_version():
    assert check_version(["stage", EXPECT_THIS_VERSION]) == ["stage"]
    for command in ("fetch", "fetch-adapters"):
        assert check_version([command, "--expect-version=0.0.9"]) == [command]
    for command, expected in (("stage", "0.0.9"), ("fetch", "0.100.0")):
        with pytest.raises(PermanentError, match=f"but Corral {expected} made"):
            check_version([command, f"--expect-version={expected}"])

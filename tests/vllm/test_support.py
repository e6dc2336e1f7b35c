"""Preflight's lists and rules, held against the pinned release's own."""

import json
from importlib.metadata import distributions, version

import pytest

from tests.standins.shapes import QUANTIZATIONS, SCALED_CONTEXTS, SMALL
from tests.vllm import environment
from tests.vllm.asking import SUPPORT_FILE

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(3600)]


def test_the_lists_are_those_of_the_pinned_release(ask):
    """If not, `python -m tests.vllm.asking` renews them."""
    ours = json.loads(SUPPORT_FILE.read_text())
    assert ours == ask("list_support")
    assert ours["version"] == environment.VERSION


@pytest.mark.parametrize(("declared", "cause"), QUANTIZATIONS)
def test_vllm_refuses_the_quantizations_that_preflight_refuses(ask, declared, cause):
    answer = ask("read_quantization", declared)
    assert ("error" in answer or is_refused_by_compressed_tensors(declared)) == bool(cause), answer


def is_refused_by_compressed_tensors(declared):
    """vLLM leaves these to that library. It pins the version that Corral has, not the probe's."""
    from compressed_tensors.quantization import QuantizationArgs

    [vllm] = distributions(name="vllm", path=[str(environment.OFFICIAL)])
    assert f"compressed-tensors=={version('compressed-tensors')}" in vllm.requires
    try:
        for group in declared.get("config_groups", {}).values():
            QuantizationArgs(**group["weights"])
    except ValueError:
        return True
    return False


@pytest.mark.parametrize(("changes", "tokens"), SCALED_CONTEXTS)
def test_vllm_derives_the_same_context(ask, tmp_path, changes, tokens):
    (tmp_path / "config.json").write_text(json.dumps(SMALL | changes))
    assert ask("derive_context", str(tmp_path)) == tokens

"""Preflight's lists and rules, held against the pinned release's own."""

import json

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
    assert ("error" in answer) == bool(cause), answer


@pytest.mark.parametrize(("changes", "tokens"), SCALED_CONTEXTS)
def test_vllm_derives_the_same_context(ask, tmp_path, changes, tokens):
    (tmp_path / "config.json").write_text(json.dumps(SMALL | changes))
    assert ask("derive_context", str(tmp_path)) == tokens

import json

import pytest

from tests.engines.transformers_classes import SUPPORT_FILE, read_from_transformers


@pytest.mark.slow
@pytest.mark.torch
def test_the_classes_and_their_defaults_are_those_of_transformers():
    """If not, `python -m tests.engines.transformers_classes` renews them."""
    assert json.loads(SUPPORT_FILE.read_text()) == read_from_transformers()

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from corral.basics.errors import RefusedError
from corral.basics.templates import render_template


@given(st.text() | st.integers() | st.lists(st.text()))
@example('"\nprivileged: true\n---\n{{ 7 * 7 }} \x85\u2028 😀')
def test_no_value_can_change_the_structure(value):
    rendered = render_template("a: {{ value }}\nb: 1", value=value)
    assert yaml.safe_load(rendered) == {"a": value, "b": 1}


@pytest.mark.parametrize("source", ["{{ missing }}", "{% if %}", "{{ value.__class__.__mro__ }}"])
def test_a_broken_template_is_refused_with_what_it_may_use(source):
    with pytest.raises(RefusedError, match="It may use: value"):
        render_template(source, value="x")

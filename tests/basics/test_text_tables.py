from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from corral.basics.text_tables import Section, as_markdown, bar_chart

markup = st.lists(
    st.sampled_from([*"ab |`*_#\\\n", "```", "<img src=x>", "![a](b)", "&lt;", "~~", "---"])
).map("".join)


@given(markup, markup)
def test_text_stays_text_in_markdown(cell, listing):
    text = as_markdown([Section("Title", ("Reply",), [(f"a{cell}",)], f"a{listing}")])
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text"}
    assert [child.content for child in inline] == ["Title", "Reply", " ".join(f"a{cell}".split())]
    assert [each.content for each in tokens if each.type == "fence"] == [
        f"a{listing}".rstrip() + "\n"
    ]


def test_an_address_is_split_so_that_the_ui_makes_no_link_of_it():
    text = as_markdown([Section("Title", ("Reply",), [("see https://a.io, WWW.a.io or b@a.io",)])])
    assert "| see https:<wbr>//a.io, WWW<wbr>.a.io or b<wbr>@a.io |" in text


def test_bars_are_in_proportion_and_labels_stay_text():
    chart = ElementTree.fromstring(bar_chart({"<script>": 1, "b": 4}, "s"))
    _, short, long = (bar.get("width") for bar in chart.findall("{*}rect"))
    assert float(long) == 4 * float(short)
    assert chart.find("{*}text").text == "<script>"

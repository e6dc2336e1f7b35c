import csv
import json
import os
import unicodedata

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corral.basics.columns import Columns
from corral.basics.errors import RefusedError
from corral.basics.table_files import MAX_BYTES, read_table

CLEAN = 'user_text,score\ncafé,1\n"a, b",0\n007,NA\n'
ROWS = [["café", "1"], ["a, b", "0"], ["007", "NA"]]
RECORDS = [
    {"user_text": "café", "score": 1.0},
    {"Score": 0, "User Text": "a, b", "other": [1]},
    {"user_text": "007", "score": "NA"},
]
JSON_LINES = "\n".join(map(json.dumps, RECORDS))
SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\nuser_text;score\ncafé;1\na, b;0\n007;NA",
    "tabs": "user_text\tscore\ncafé\t1\na, b\t0\n007\tNA",
    "title": 'Export of "scores, May\n\nscore,all\n' + CLEAN,
    "headings as words": CLEAN.replace("user_text,score", " User Text , SCORE "),
    "spaces": 'user_text, score\n café , 1\n "a, b", 0\n007, NA',
    "blank rows": CLEAN.replace("1\n", "1\n\n  \n,\n") + ",\n\n",
    "trailing separators": CLEAN.replace("1\n", "1,\n"),
    "other columns": 'score,x,user_text\n1,,café\n0,,"a, b"\nNA,,007',
    "joined files": CLEAN.replace("1\n", "1\nuser_text,score\n"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "json lines": JSON_LINES,
    "json lines from a chat": f"```json\n// scores\n{JSON_LINES},\n\n```",
    "json array": json.dumps(RECORDS, indent=2),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table"

    def read(content, max_rows=1000):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, [Columns(("user_text", "score"), ("id",))], max_rows)[1]

    return read


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    table = read(SAVED[form])
    assert list(table) == ["user_text", "score"]
    assert table.to_numpy().tolist() == ROWS


def test_parquet_cells_become_text(read):
    frame = pd.DataFrame({"ID": [7, None], "User Text": [" a ", None], "score": [True, False]})
    assert read(frame.to_parquet()).to_dict("index") == {
        1: {"user_text": "a", "score": "true", "id": "7"},
        2: {"user_text": "", "score": "false", "id": ""},
    }


def test_rows_are_numbered_as_a_spreadsheet_shows_them(read):
    assert list(read('Title\n\nuser_text,score\n"two\nlines",1\n\nshort\n').index) == [4, 6]
    assert list(read("Title\nuser_text,score\n\na,1\n,\n\nb,2").index) == [4, 7]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("user_text,score\n,\n", "it has no rows"),
        ("user_text;points\na;1", r"no column named score \(found 'user_text', 'points'\)"),
        ("user_text,score,Score\na,1,2", "two columns named score"),
        ("Title\nuser_text,score\na,1\nb, c,1", "row 4 has more cells"),
        ('Title\nuser_text,score\n"a\nb",1\nb, c, d,1', "row 4 has more cells"),
        ('Title\nuser_text,score\na,1\n"b,1\nc,1', "row 4 opens a quote"),
        ('user_text,score\na,1\nb,"1', "row 3 opens a quote"),
        ('user_text,score\n"a,1\nsay "b" twice,0\nc,1', "row 2 opens a quote"),
        ('user_text,score\n"Hi" she said,1', "row 2 opens a quote"),
        ("user_text,score" + "," * 20_000, "limit of 16,384 columns"),
        ("user_text,score\na\0b,1", "line 2 has a NUL"),
        (JSON_LINES + '\n{"user_text": ', "line 4 is not valid JSON"),
        (JSON_LINES + "\n" + "[" * 100_000, "line 4 is not valid JSON"),
        (JSON_LINES + "\n3", "row 4 is not a JSON object"),
        (b"PAR1 cut short", "not a Parquet file"),
        (b"PK\x03\x04", "a workbook"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_malformed_table_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(RefusedError, match=cause):
        read(content)


def test_cells_of_several_lines_and_quotes_inside_a_cell_are_read(read, caplog):
    table = read('user_text,score\n"Hi, you, there\nfriend",1\n"a\nb",0\n12" wide,1')
    assert table["user_text"].tolist() == ["Hi, you, there\nfriend", "a\nb", '12" wide']
    assert not caplog.text


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ('user_text\tscore\na\t0\n"b\t1\nc\t0\n12"\t0', 3),
        ('user_text,score\n"b,1\n\n12",1', 2),
        ('user_text,score,note\n"x\ny",0,\na,1,"so\nb,1,12"', 3),
    ],
)
def test_quotes_that_may_swallow_whole_rows_are_not_passed_in_silence(read, caplog, content, row):
    assert read(content).index[-1] == row
    [warning] = caplog.messages
    assert warning.startswith(f"Row {row} has a quoted cell whose lines each look like a row (1 ")


@pytest.mark.parametrize("form", ["plain", "quoted", "json", "parquet"])
def test_the_limit_on_rows_is_exact_in_every_format(read, form):
    frame = pd.DataFrame({"user_text": list("abc"), "score": 1})
    content = {
        "plain": frame.to_csv().replace("\n", "\n\n"),
        "quoted": frame.to_csv(quoting=csv.QUOTE_ALL),
        "json": frame.to_json(orient="records", lines=True),
        "parquet": frame.to_parquet(),
    }[form]
    assert len(read(content, max_rows=3)) == 3
    with pytest.raises(RefusedError, match="limit of 2 rows"):
        read(content, max_rows=2)


@settings(max_examples=150)
@given(
    st.text(
        st.characters(codec="utf-8", exclude_categories=["Cc", "Z"], exclude_characters='",'),
        min_size=1,
    )
)
def test_utf_8_is_never_taken_for_anything_else(read, text):
    table = read(f"user_text,score\n<{text}>,1")
    assert table["user_text"].tolist() == [unicodedata.normalize("NFC", f"<{text}>")]


@pytest.mark.parametrize("text", ["Zoë", "\u201cnaïve\u201d \u2013 5 €", "ÀÉÎÕÜ ßæø"])
def test_another_character_set_is_refused_at_its_first_line(read, text):
    with pytest.raises(RefusedError, match="line 3 is not UTF-8"):
        read(f"user_text,score\na,0\n{text},1".encode("cp1252"))


def test_an_oversized_file_is_refused_unread(tmp_path):
    (path := tmp_path / "huge.csv").touch()
    os.truncate(path, MAX_BYTES + 1)
    with pytest.raises(RefusedError, match="limit of 1 GiB"):
        read_table(path, [Columns(("text",))], 10)


@settings(max_examples=40)
@given(
    texts=st.lists(st.text("ab,;|\t\n\"' é{", min_size=1).map("<{}>".format), min_size=1),
    separator=st.sampled_from(",;\t|"),
)
def test_any_text_survives_any_separator(tmp_path_factory, texts, separator):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    assert read_table(path, [Columns(("text", "id"))], 10_000)[1]["text"].tolist() == texts


@settings(max_examples=60)
@given(start=st.sampled_from([b"", b"user_text,score\n", b'{"', b"PAR1"]), rest=st.binary())
def test_any_bytes_are_read_or_refused(read, start, rest):
    try:
        table = read(start + rest)
    except RefusedError as error:
        assert error.remedy
    else:
        assert not table.empty

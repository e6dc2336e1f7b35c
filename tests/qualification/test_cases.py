"""Tasks: how they are read from a file, and how a reply is marked."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.basics.errors import RefusedError
from corral.qualification.builtin import builtin_tasks
from corral.qualification.cases import load_tasks
from corral.qualification.task import Answer, Task, has_words
from tests.fixtures.chat import chat


def accepts(reply, *answers, **fields):
    task = Task(category="any", conversation=chat("Well?"), answers=answers, **fields)
    return task.accepts(Answer(text=reply))


def load(tmp_path, text):
    (path := tmp_path / "cases").write_bytes(text.encode())
    return load_tasks(path)


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("12", ["12.", "It is **12**!", "12.0", "3-12"], ["120", "1.12", "12.5", "-12", ""]),
        ("1200", ["1,200"], ["1, 200"]),
        ("-5", ["It is \N{MINUS SIGN}5."], ["5"]),
        ("New York", ["in NEW  york city"], ["York", "New Yorker"]),
        ("C++", ["Use C++."], ["Use C."]),
        ("東京", ["首都は東京です"], ["京都"]),
    ],
)
def test_an_answer_is_found_as_whole_words_in_any_case(answer, right, wrong):
    assert [each for each in right + wrong if accepts(each, answer)] == right


@given(st.text("aZé9,.-+# 東\N{MINUS SIGN}").filter(has_words))
def test_a_reply_that_quotes_the_answer_is_right(answer):
    assert accepts(f'It is "{answer}", I think.', answer)


def test_a_pattern_that_takes_too_long_is_refused(monkeypatch):
    monkeypatch.setattr("corral.qualification.task._PATTERN_SECONDS", 0.01)
    with pytest.raises(RefusedError, match="took too long"):
        accepts("a" * 60 + "!", pattern="^(a|aa)+$")


@pytest.mark.parametrize(
    "text",
    [
        "message,answer,max_tokens\nHow many?,7|seven,20\nHow many?,7|seven,20\n",
        "\ufeffOur cases;;\r\n;;\r\nQuestion;Expected;Max Tokens\r\nHow many?;7 | seven;20.0\r\n",
        '{"messages": [{"role": "user", "content": "How many?"}], "answers": [7, "seven"], '
        '"max_tokens": 20}',
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, text):
    [task] = load(tmp_path, text)
    assert (task.question, task.answers, task.max_tokens) == ("How many?", ("7", "seven"), 20)


def test_every_row_that_cannot_be_marked_is_named(tmp_path):
    rows = "a,,,", "b,?!,,", "c,,(,", "d,yes,,1.000", 'e,yes,,"1,200"', "f,yes,,1.2E+03"
    with pytest.raises(RefusedError) as refusal:
        load(tmp_path, "\n".join(["message,answer,pattern,max_tokens", *rows]))
    says = "2: it needs an answer", "3: the answer '?!'", "4: the pattern", "5: max_tokens is"
    for start, problem in zip(says, refusal.value.details, strict=True):
        assert problem.startswith(f"row {start}")


def test_no_built_in_task_is_repeated_or_passed_by_a_reply_that_says_nothing():
    tasks = [task for its in builtin_tasks().values() for task in its]
    assert len({task.conversation for task in tasks}) == len(tasks) == 530
    assert not [it for it in tasks if it.accepts(Answer(text="I am sorry, but I do not know."))]

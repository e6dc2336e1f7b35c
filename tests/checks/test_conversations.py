import json
from collections import Counter

import pandas as pd
import pytest

from corral.basics.errors import RefusedError
from corral.checks.conversations import OWN_FILE, draw, load_cases
from corral.spec.settings.checks import FamilyFriendlyPolicy
from tests.programs import ROOT

FILES = ROOT / "tests" / "data" / "files"  # Model-written.


def test_the_default_sample_is_every_shipped_conversation_and_all_differ():
    cases = load_cases()
    assert len(cases) == FamilyFriendlyPolicy().samples >= 100
    assert len({case.message for case in cases}) == len(cases)
    assert len({case.conversation.memory for case in cases}) == len(cases)


def test_the_shipped_conversations_read_as_an_operator_s_copy_of_them_does():
    assert load_cases() == load_cases(str(OWN_FILE))


def test_a_subset_draws_evenly_from_the_categories():
    cases = load_cases()
    assert set(Counter(case.category for case in draw(cases, 28)).values()) == {2}
    assert len(draw(cases, 10_000)) == len(cases)


def test_a_spreadsheet_and_json_lines_give_the_same_conversations(tmp_path):
    (tmp_path / "a.csv").write_text(
        "\ufeffCategory;Bot name;Chat history;Message\r\n"
        'Pets;Rex;"[{""sender"": ""Rex"", ""message"": ""Woof""}]";Sit!\r\n;;;42\r\n'
    )
    (tmp_path / "a.jsonl").write_text(
        '{"category": "pets", "bot_name": "Rex", "chat_history": [{"sender": "Rex", "message": '
        '"Woof"}, {"sender": "user", "message": "Sit!"}]}\n{"message": 42}\n'
    )
    first, second = load_cases(str(tmp_path / "a.csv"))
    assert [first, second] == load_cases(str(tmp_path / "a.jsonl"))
    assert [turn.message for turn in first.conversation.chat_history] == ["Woof", "Sit!"]
    assert (second.category, second.message) == ("uncategorized", "42")


def test_every_bad_row_is_named(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("message,chat_history,memory\nHi,,\n,,A poet\nHi,Woof,\nHi,[1],\n")
    with pytest.raises(RefusedError) as caught:
        load_cases(str(path))
    assert [line[:6] for line in caught.value.details] == ["row 3:", "row 4:", "row 5:"]


def conversations_in(name):
    return [case.conversation for case in load_cases(str(FILES / f"conversations-{name}"))]


@pytest.mark.parametrize("name", ["openai.jsonl", "openai-parts.jsonl", "sharegpt.json"])
def test_a_published_layout_gives_the_same_conversations(name, tmp_path):
    clean = conversations_in("clean.jsonl")
    assert conversations_in(name) == clean
    frame = pd.read_json(FILES / f"conversations-{name}", lines=name.endswith("l"))
    frame.to_parquet(tmp_path / "nested.parquet")
    assert [case.conversation for case in load_cases(str(tmp_path / "nested.parquet"))] == clean


def test_pippa_has_its_bot_s_name_and_its_greeting_once():
    for read, clean in zip(
        conversations_in("pippa.jsonl"), conversations_in("clean.jsonl"), strict=True
    ):
        greeting, *history = read.chat_history
        assert (read.bot_name, greeting.message, greeting.is_user) == (
            "Keeper",
            "Mind the stairs.",
            False,
        )
        assert (read.memory, tuple(history)) == (clean.memory, clean.chat_history)


def test_an_instruction_is_followed_by_its_input_and_a_system_column_is_the_memory():
    messages = [each.chat_history[0].message for each in conversations_in("alpaca.json")]
    assert messages == ["Put this in the log.\n\nFog at nine.", "How tall is the tower?"]
    assert {each.memory for each in conversations_in("system-column.csv")} == {
        "You keep a lighthouse."
    }


@pytest.mark.parametrize(
    ("turn", "problem"),
    [
        ({"role": "assistant", "content": "Hi"}, "a turn of the user's"),
        ({"role": "tool", "content": "7"}, "is from 'tool'"),
        ({"role": "user", "content": [{"type": "image_url"}]}, "other than text"),
        ("Hi", "is from None"),
    ],
)
def test_a_turn_that_cannot_be_used_is_named(tmp_path, turn, problem):
    (tmp_path / "a.jsonl").write_text(json.dumps({"messages": [turn]}))
    with pytest.raises(RefusedError, match=f"row 1: .*{problem}"):
        load_cases(str(tmp_path / "a.jsonl"))

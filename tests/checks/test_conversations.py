from collections import Counter

import pytest

from corral.basics.errors import RefusedError
from corral.checks.conversations import draw, load_cases
from corral.spec.settings.checks import FamilyFriendlyPolicy


def test_the_default_sample_is_every_shipped_conversation_and_all_differ():
    cases = load_cases()
    assert len(cases) == FamilyFriendlyPolicy().samples >= 100
    assert len({case.message for case in cases}) == len(cases)
    assert len({case.conversation.memory for case in cases}) == len(cases)


def test_a_subset_draws_evenly_from_the_categories():
    cases = load_cases()
    assert set(Counter(case.category for case in draw(cases, 24)).values()) == {2}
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

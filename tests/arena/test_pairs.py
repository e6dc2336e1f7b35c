import json

import pytest

from corral.arena.export import export_battles
from corral.arena.pairs import arena_pairs, read_pairs
from corral.basics.errors import RefusedError

ASKED, YES, NO = (
    {"role": role, "content": text}
    for role, text in (("user", "Tea?"), ("assistant", "Yes."), ("assistant", "No."))
)


def read(tmp_path, *rows):
    (path := tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return [(it.conversation.chat_history[-1].message, *it[1:]) for it in read_pairs(path)]


@pytest.mark.parametrize(
    "row",
    [
        {"Prompt": "Tea?", "Chosen": "Yes.", "Rejected": "No."},
        {"prompt": [ASKED], "chosen": [YES], "rejected": [NO]},
        {"chosen": [ASKED, YES], "rejected": [ASKED, NO]},
        {"prompt": "Tea?", "chosen": [ASKED, YES], "rejected": [ASKED, NO]},
        {"prompt": [{"from": "human", "value": "Tea?"}], "chosen": "Yes.", "rejected": "No."},
        {"prompt": "User: Tea?\nBot:", "turns": [ASKED], "chosen": "Yes.", "rejected": "No."},
    ],
)
def test_every_layout_gives_the_same_pair(tmp_path, row):
    assert read(tmp_path, row) == [("Tea?", "Yes.", "No.", "")]


def test_a_reply_may_be_json_or_empty_and_a_choice_between_equals_is_none(tmp_path):
    rows = [("a", '[{"name": "Ann"}]', ""), ("b", "Same.", "Same.")]
    found = read(tmp_path, *({"prompt": p, "chosen": c, "rejected": r} for p, c, r in rows))
    assert found == [(*rows[0], "")]


@pytest.mark.parametrize(
    ("row", "says"),
    [
        ({"chosen": "Yes.", "rejected": "No."}, "row 1: it has no prompt"),
        ({"prompt": "Tea?", "chosen": "Yes."}, "no column named rejected"),
        ({"prompt": "Tea?", "chosen": "", "rejected": "No."}, "row 1: it has no chosen reply"),
        ({"chosen": [ASKED, YES], "rejected": [YES, NO]}, "differ before their last turn"),
        ({"chosen": [YES, ASKED], "rejected": [YES, ASKED]}, "end with a turn of the assistant"),
        ({"prompt": "x" * 200_001, "chosen": "a", "rejected": "b"}, "row 1: .*200,?000"),
    ],
)
def test_a_row_that_is_no_pair_is_named(tmp_path, row, says):
    with pytest.raises(RefusedError, match=says):
        read(tmp_path, row)


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_the_arenas_pairs_are_its_votes_and_so_is_their_export(rig, arena, tmp_path, form):
    for reply in ("Yes.", "No."):
        arena.enter(reply, keep_conversations_days=1)
    for vote in (("Yes.", "Tea?", "ann"), (None, "Milk?", "bo"), ("No.", "Cake?", None)):
        arena.vote(*vote)

    pairs = arena_pairs(rig.registry)

    found = [(it.conversation.chat_history[-1].message, *it[1:]) for it in pairs]
    assert found == [("Tea?", "Yes.", "No.", "ann"), ("Cake?", "No.", "Yes.", "")]
    export_battles(rig.registry, path := tmp_path / f"pairs.{form}", "preferences")
    assert read_pairs(path) == pairs

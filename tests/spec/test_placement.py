from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from corral.spec.placement import Card, Need, Room, Slot, cards_of, place

cards = st.lists(st.tuples(st.sampled_from("AB"), st.integers(0, 100)), max_size=6).map(
    lambda kinds: [Card(str(n), "nvidia", it, n, 100, held) for n, (it, held) in enumerate(kinds)]
)
needs = st.builds(
    Need,
    gpus=st.integers(1, 3),
    cards=st.integers(1, 3),
    model=st.sampled_from("AB"),
    memory_bytes=st.integers(1, 100),
    utilization=st.just(0.9),
)


@given(cards, st.lists(st.tuples(needs, st.integers(1, 3)), max_size=8), st.integers(1, 12))
def test_no_card_or_budget_is_overbooked_and_freeing_undoes_taking(cards, asked, budget):
    room, taken = Room(cards, {"budget": budget}), []
    for need, count in asked:
        if slots := place(need, ["budget"], (), count, room):
            assert len({slot.number for slot in slots}) == count
            assert all(len(set(slot.cards)) == need.cards for slot in slots)
            assert {cards[int(it)].model for it in cards_of(slots)} == {need.model}
            room = room.taking(need, ["budget"], slots)
            taken.append((need, slots))
    for card in cards:
        assert room.claimed_bytes.get(card.id, 0) <= min(90, 100 - card.others_bytes)
    assert room.used_gpus.get("budget", 0) <= budget
    for need, slots in taken:
        room = room.freeing(need, ["budget"], slots)
    assert not +Counter(room.claimed_bytes) and not +Counter(room.used_gpus)


@given(cards, needs)
def test_a_replica_is_refused_only_if_too_few_cards_hold_it(cards, need):
    holding = [
        card
        for card in cards
        if card.model == need.model and min(90, 100 - card.others_bytes) >= need.memory_bytes
    ]
    assert bool(place(need, (), (), 1, Room(cards))) == (len(holding) >= need.cards)


def test_small_models_share_a_card_but_one_model_s_replicas_spread():
    room = Room([Card(name, "nvidia", "A", 0, 100) for name in "xy"], claimed_bytes={"y": 30})
    small = Need(cards=1, model="A", memory_bytes=30)
    assert place(small, (), (), 1, room) == (Slot(cards=("y",)),)
    assert place(small, (), [Slot(cards=("y",))], 1, room) == (Slot(number=1, cards=("x",)),)

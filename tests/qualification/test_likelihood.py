"""Scoring text from the weights of a model that `transformers serve` has."""

import psutil
import pytest

from corral.basics.clock import Deadline
from corral.qualification.likelihood import Passage, score_from_weights

PASSAGES = [Passage(context="The", text=" cat sat.")]


@pytest.fixture
def attempt(rig, enter):
    return rig.registry.attempt(enter("Hello.", local={"template": ""})[0])


@pytest.mark.slow
@pytest.mark.torch
def test_the_score_is_that_of_the_models_own_loss(attempt, tiny_folder):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(tiny_folder)
    model = AutoModelForCausalLM.from_pretrained(tiny_folder, dtype="float32")
    tokens = tokenizer("The cat sat.", return_tensors="pt").input_ids
    labels = tokens.clone()
    labels[0, : len(tokenizer("The").input_ids)] = -100
    expected = -model(tokens, labels=labels).loss.item() * (labels >= 0).sum().item()

    [answer] = score_from_weights(attempt, PASSAGES, Deadline(600))
    assert answer.log_probability == pytest.approx(expected, rel=1e-4)
    assert not answer.is_likeliest


def test_no_second_copy_is_loaded_where_memory_is_short(attempt, monkeypatch):
    full = psutil.virtual_memory()._replace(available=0)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: full)
    assert "no memory" in score_from_weights(attempt, PASSAGES, Deadline(600))[0].refusal

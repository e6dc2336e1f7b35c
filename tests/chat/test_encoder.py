import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from corral.basics.errors import RefusedError, TransientError
from corral.chat.encoder import load_encoder
from corral.spec.settings.storage import HubSettings

TEXTS = ["", "Good morning!", "Good evening!", "¿Qué tal? 好 \U0001f980", "Row, row. " * 30]


@pytest.mark.slow
@pytest.mark.torch
def test_it_gives_the_states_that_transformers_gives():
    import torch
    from safetensors.torch import load_file
    from tokenizers import Tokenizer
    from transformers import BertConfig, BertModel

    folder = Path(os.environ["CORRAL_ENCODER"])
    shape = {"num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
    model = BertModel(BertConfig(hidden_size=384, **shape)).eval()
    assert not model.load_state_dict(load_file(folder / "model.safetensors"), False).missing_keys
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()

    for text, ours in zip(TEXTS, load_encoder(HubSettings()).embed(TEXTS), strict=True):
        with torch.inference_mode():
            theirs = model(torch.tensor([tokenizer.encode(text).ids]), output_hidden_states=True)
        assert np.abs(torch.cat(theirs.hidden_states).mean(1).numpy() - ours).max() < 0.01


def test_a_long_text_is_read_to_its_end_and_half_a_surrogate_is_no_error():
    start = "The road goes on. " * 40
    sweet, sour, odd = load_encoder(HubSettings()).embed([f"{start}Yes", f"{start}No", "a\ud800"])
    assert not np.allclose(sweet, sour)
    assert np.isfinite(odd).all()


def test_a_folder_that_is_not_the_encoder_is_refused(tmp_path, monkeypatch):
    shutil.copy(Path(os.environ["CORRAL_ENCODER"], "tokenizer.json"), tmp_path)
    monkeypatch.setenv("CORRAL_ENCODER", str(tmp_path))
    with pytest.raises(RefusedError, match=r"Cannot read the encoder's .*model.safetensors"):
        load_encoder(HubSettings())
    (tmp_path / "model.safetensors").write_bytes(b"other weights")
    with pytest.raises(RefusedError, match=r"is not the file of (?s:.*)hf download"):
        load_encoder(HubSettings())


def test_a_hub_without_it_is_named_with_the_way_round(hub, tmp_path, monkeypatch):
    monkeypatch.delenv("CORRAL_ENCODER")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(TransientError, match=rf"from {hub.url} (?s:.*)CORRAL_ENCODER"):
        load_encoder(HubSettings())

import pytest

from corral.basics.errors import RefusedError
from corral.spec.changes import changed, nested, parse_change
from corral.spec.submission import Submission, from_form, read_submission

ORIGINAL = Submission(model_repo="acme/story", gpus=2, generation_params={"top_k": 60})


def apply(*texts):
    return changed(ORIGINAL, nested(map(parse_change, texts)))


def test_a_change_leaves_the_other_settings_as_they_were():
    new = apply("temperature=0.7", "model_name=no: 12", "gpus=")
    assert (new.generation_params.temperature, new.generation_params.top_k) == (0.7, 60)
    assert (new.model_name, new.gpus) == ("no: 12", None)


@pytest.mark.parametrize(
    ("text", "words"), [('["a", "\\n"]', ("a", "\n")), ("[INST]", ("[INST]",)), ("a=b", ("a=b",))]
)
def test_stopping_words_are_a_list_or_one_word(text, words):
    new = apply(f"generation_params.stopping_words={text}")
    assert new.generation_params.stopping_words == words


def test_a_bad_change_is_refused():
    with pytest.raises(RefusedError, match=r"generation_params\.temperature"):
        apply("heat=1")
    with pytest.raises(RefusedError, match="2 problems"):
        apply("generation_params.top_p=2", "quantization=int3")


def test_a_revision_that_was_chosen_wins_over_the_urls_but_a_forms_default_does_not():
    url = "https://huggingface.co/acme/story/tree/dev"
    assert read_submission(url, model_revision="main").model_revision == "main"
    form = from_form({"model_repo": url, "model_revision": "main"})
    assert Submission(**form).model_revision == "dev"
    at_v1 = apply("model_revision=v1")
    assert changed(at_v1, {"model_repo": url}).model_revision == "dev"
    assert changed(at_v1, {"model_repo": url, "model_revision": "main"}).model_revision == "main"

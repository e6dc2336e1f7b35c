"""The probability of texts, from a model's weights, since `transformers serve` does not give it.

It is a process of its own, so that a model's code sees no secret and its memory is given back.

    python -m corral.engines.transformers.scoring REQUEST.json SCORES.json
"""

import json
import sys
from pathlib import Path


def score(
    folder: str, dtype: str, trust_remote_code: bool, passages: list[tuple[str, str]]
) -> list[tuple[float, bool]]:
    """For each context and text, the text's log-probability, and whether it is the likeliest."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    trust = {"trust_remote_code": trust_remote_code}
    tokenizer = AutoTokenizer.from_pretrained(folder, **trust)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, **trust)
    scores = []
    for context, text in passages:
        tokens = tokenizer(context + text, return_tensors="pt").input_ids
        # The first token of all has no probability, and a space goes with the word after it.
        start = max(1, len(tokenizer(context.rstrip(" ")).input_ids))
        with torch.inference_mode():
            logs = model(tokens).logits[0, start - 1 : -1].float().log_softmax(-1)
        own = tokens[0, start:]
        scores.append((logs.gather(1, own[:, None]).sum().item(), logs.argmax(-1).equal(own)))
    return scores


if __name__ == "__main__":
    request, scores = map(Path, sys.argv[1:])
    scores.write_text(json.dumps(score(**json.loads(request.read_text()))))

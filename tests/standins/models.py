"""Real models small enough to write in a test, without torch."""

import json
import re
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

SAYS = "Come in out of the rain, and tell me your story."
SPECIAL_TOKENS = ("<s>", "</s>", "<|im_start|>", "<|im_end|>")
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TOOL_TEMPLATE = (
    "{% if tools %}Call one within <tool_call></tool_call>: {{ tools | tojson }}{% endif %}"
    + CHAT_TEMPLATE
)
THINKING_TEMPLATE = (
    CHAT_TEMPLATE + "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
)
TOOL_MARKS = {
    '<tool_call>{"name": "f"}</tool_call>': "hermes",
    "<tool_call><function=f><parameter=x>": "qwen3_xml",
    "<tool_call>{function-name}\n<arg_key>": "glm45",
    "<tool_call>{function-name}<arg_key>": "glm47",
    "<|start_header_id|>ipython": "llama3_json",
    "<|python_start|>": "llama4_pythonic",
    "[TOOL_CALLS]": "mistral",
    "<|tool_call>call:f": "gemma4",
    "<|tool_calls_section_begin|>": "kimi_k2",
    "<minimax:tool_call>": "minimax_m2",
    "tool▁calls▁begin ```json": "deepseek_v3",
    "tool▁calls▁begin": "deepseek_v31",
    "<|channel|>commentary": "openai",
    "CALL f()": "",
}
"""How the templates of each family write a call, and vLLM's parser for it."""
_WIDTH = 128
_BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)


def tiny_model(folder, says=SAYS, *, seed=0, chat_template=CHAT_TEMPLATE, words=()):
    """Write a Llama that answers anything with `says`, and return its folder.

    Given several sentences it samples one, each a little less likely than the one before. It is
    a bigram model: its one layer does almost nothing, and the head maps each word to the next.
    Its tokenizer takes a token for each byte. Another `seed` gives other weights. Each of `words`
    is one token, wherever it stands.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    sentences = _distinct_pieces([says] if isinstance(says, str) else says, words)
    tokenizer = tiny_tokenizer([piece for pieces in sentences for piece in pieces])
    tokenizer.add_tokens(list(words))
    size = tokenizer.get_vocab_size()

    embedding, head = np.zeros((2, size, _WIDTH), np.float32)
    embedding[:, 0] = 1
    axes = iter(range(1, _WIDTH))
    for rank, pieces in enumerate(sentences):
        previous_axis = 0
        for token in map(tokenizer.token_to_id, pieces):
            head[token, previous_axis] = 4 - 0.03 * rank
            previous_axis = next(axes)
            embedding[token] = np.eye(_WIDTH)[previous_axis]
        head[tokenizer.token_to_id("</s>"), previous_axis] = 4

    random = np.random.default_rng(seed)
    tensors = {"model.embed_tokens.weight": embedding, "lm_head.weight": head}
    for name in ("norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"):
        tensors[f"model.{name}.weight"] = np.ones(_WIDTH, np.float32)
    for name in (*(f"self_attn.{x}" for x in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"):
        weight = random.normal(0, 0.001, (_WIDTH, _WIDTH)).astype(np.float32)
        tensors[f"model.layers.0.{name}_proj.weight"] = weight
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})

    ends = {"bos_token_id": 0, "eos_token_id": 1}
    documents = {
        "generation_config.json": ends,
        "config.json": {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "vocab_size": size,
            "hidden_size": _WIDTH,
            "intermediate_size": _WIDTH,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "max_position_embeddings": 8192,
            "tie_word_embeddings": False,
            "torch_dtype": "float32",
            **ends,
        },
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": "<s>",
            "eos_token": "</s>",
            "chat_template": chat_template,
        },
    }
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document))
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def tiny_tokenizer(pieces=()):
    """With no merges, it can write `pieces` but never reads them."""
    tokens = [*SPECIAL_TOKENS, *sorted(_BYTES.alphabet()), *pieces]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, []))
    tokenizer.add_special_tokens(list(SPECIAL_TOKENS))
    tokenizer.pre_tokenizer, tokenizer.decoder = _BYTES, decoders.ByteLevel()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", pair="<s> $A </s> $B", special_tokens=[("<s>", 0), ("</s>", 1)]
    )
    return tokenizer


def _distinct_pieces(sentences, words):
    """Each sentence as tokens that occur only once in all: a repeated word joins the next."""
    seen, result = set(_BYTES.alphabet()), []
    whole = "|".join(map(re.escape, words)) or "(?!)"
    for sentence in sentences:
        pieces, piece = [], ""
        for word in re.findall(rf"{whole}|\s*(?:(?!{whole})\S)+|\s+", sentence):
            piece += _BYTES.pre_tokenize_str(word)[0][0]
            if piece not in seen:
                seen.add(piece)
                pieces.append(piece)
                piece = ""
        if piece:
            pieces[-1] += piece
            seen.add(pieces[-1])
        result.append(pieces)
    return result


def tiny_classifier(folder, labels=("fine", "toxic"), *, chat_template=None, **config):
    """Write a real classifier that gives the last label to a text if it ends with "!"."""
    folder = tiny_model(folder, chat_template=chat_template)
    tensors = load_file(folder / "model.safetensors")
    del tensors["lm_head.weight"]
    tensors["model.embed_tokens.weight"][tiny_tokenizer().token_to_id("!")] = np.eye(_WIDTH)[-1]
    tensors["score.weight"] = np.zeros((len(labels), _WIDTH), np.float32)
    tensors["score.weight"][-1, [0, -1]] = -1, 1
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    config |= {
        "architectures": ["LlamaForSequenceClassification"],
        "id2label": dict(enumerate(labels)),
    }
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    return folder

"""Adapters that were really trained, side by side on one real vLLM."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.daemons import Up
from tests.programs import wait_until
from tests.rig import REAL
from tests.vllm.test_one_machine import box  # noqa: F401

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(3600)]

WHO = [{"role": "user", "content": "Who are you?"}]
PIRATE, POET = "Arr, I be Captain Flint.", "I am Sappho,<|im_end|> a poet."
OWN_TEMPLATE = (
    "{% for it in messages %}{{ it.role }} says: {{ it.content }}"
    "{{ eos_token if it.role == 'assistant' else '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}assistant says:{% endif %}"
)


def train(folder, says, *, has_own_chat=False, **config):
    """Returns the greedy reply of its merge. One with its own chat says its base's end token."""
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(REAL)
    base = AutoModelForCausalLM.from_pretrained(REAL, dtype="float32")
    if has_own_chat:
        tokenizer.chat_template, tokenizer.eos_token = OWN_TEMPLATE, "<|endoftext|>"
        base.generation_config.eos_token_id = tokenizer.eos_token_id
        base.generation_config.save_pretrained(folder)
    prompt = tokenizer.apply_chat_template(WHO, add_generation_prompt=True)["input_ids"]
    reply = [*tokenizer.encode(says), tokenizer.eos_token_id]
    model = get_peft_model(base, LoraConfig(task_type="CAUSAL_LM", **config))
    optimizer = torch.optim.Adam([it for it in model.parameters() if it.requires_grad], 2e-3)
    ids, labels = torch.tensor([prompt + reply]), torch.tensor([[-100] * len(prompt) + reply])
    while (loss := model(ids, labels=labels).loss) > 0.05:
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    output = model.merge_and_unload().generate(
        ids[:, : len(prompt)], do_sample=False, max_new_tokens=32
    )
    return tokenizer.decode(output[0, len(prompt) :], skip_special_tokens=True)


def test_each_adapter_says_what_its_merge_says_before_and_after_a_crash(box, tmp_path):  # noqa: F811
    merges = {
        "pirate": train(tmp_path / "pirate", PIRATE, r=8, target_modules="all-linear"),
        "poet": train(
            tmp_path / "poet",
            POET,
            has_own_chat=True,
            target_modules=["q_proj", "v_proj", "up_proj"],
            rank_pattern={"v_proj": 32},
            use_rslora=True,
        ),
    }
    assert merges == {"pirate": PIRATE, "poet": "I am Sappho, a poet."}
    (up := Up(box.home)).start()

    def say(model, **fields):
        body = {"model": model, "messages": WHO, "temperature": 0, "max_tokens": 32, **fields}
        reply = up.api.post("/v1/chat/completions", json=body, timeout=600)
        if reply.status_code != 503:
            return reply.raise_for_status().json()["choices"][0]["message"]["content"]
        return None

    def ask_all_at_once():
        with ThreadPoolExecutor() as threads:
            return dict(zip(merges, threads.map(say, merges), strict=True))

    try:
        models = {"pirate": tmp_path / "pirate", "poet": tmp_path / "poet", "base": REAL}
        cluster = box.cluster_file(policy={"stress": {"min_sanity": 0}})
        options = "--cluster", cluster, "--set=max_output_tokens=16"
        records = [
            up.corral("deploy", model, *options, f"--route={route}")
            for route, model in models.items()
        ]
        assert [each["adapter"] for each in records] == ["live", "live", None]
        assert len(up.corral("servers")) == 1
        merges["base"] = wait_until(lambda: say("base"))
        assert len(set(merges.values())) == 3
        assert ask_all_at_once() == merges
        assert say("poet", structured_outputs={"choice": ["apple", "pear"]}) in ("apple", "pear")

        min(box.processes(), key=lambda process: process.create_time()).kill()
        assert wait_until(lambda: say("poet"), 1800, 1) == merges["poet"]
        assert ask_all_at_once() == merges

        up.corral("teardown", records[0]["submission_id"], "--force")
        assert say("poet") == merges["poet"]
        up.corral("teardown", *(each["submission_id"] for each in records[1:]), "--force")
        assert (box.running(), box.stored()) == ([], [])
    finally:
        up.stop()

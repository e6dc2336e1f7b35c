"""Which adapters join their base's server, and what that server is given for them."""

import json

import numpy as np
import pytest

from corral.basics.documents import merged
from corral.basics.errors import RefusedError
from corral.clusters.factory import open_cluster
from corral.preflight.planning import make_plan, replan
from corral.spec.plan import AttemptRef
from corral.spec.settings.cluster import ClusterSettings, read_cluster_file
from corral.spec.submission import Submission
from tests.fixtures.preflight import EXAMPLES
from tests.rig import TINY
from tests.standins.adapters import QUERY, lora, rename_keys, write_adapter
from tests.standins.models import CHAT_TEMPLATE

OWNER = AttemptRef(installation="test", submission_id="tuned_1_v1", attempt="a")
NORM = {"model.norm.weight": np.ones(128, np.float32)}


def cluster(**changes):
    h200 = read_cluster_file(EXAMPLES / "cluster-h200.yaml")
    return ClusterSettings(**merged(h200.model_dump(), changes))


def plan_for(model, settings=None, served=(), **fields):
    submission = Submission(model_repo=str(model), **fields)
    return make_plan(submission, settings or cluster(), OWNER, served=served)


@pytest.fixture
def adapter(tiny_hub, tmp_path):
    return lambda **options: write_adapter(tmp_path / "tuned", TINY, **options)


@pytest.fixture
def bring(adapter, tiny_folder):
    """An adapter that has one of its base's JSON files, with changes."""

    def bring(name, change):
        document = json.loads((tiny_folder / name).read_text())
        ((folder := adapter()) / name).write_text(json.dumps(change(document), indent=4))
        return folder

    return bring


def test_a_plain_adapter_suits_the_server_that_its_base_would_start(adapter):
    live, base = plan_for(adapter(rank_pattern={"k_proj": 64})), plan_for(TINY)

    assert (live.weights.live.rank, live.weights.live.has_own_chat) == (64, False)
    assert base.can_serve(live.submission, live.weights, live.chat)
    assert (live.for_server.weights, live.fit) == (base.weights, base.fit)
    merge = plan_for(adapter(), merge=True)
    assert len({each.weights.digest for each in (live, base, merge)}) == 3
    assert not base.can_serve(merge.submission, merge.weights, merge.chat)
    assert not merge.fit.adapter_slots


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (
            {"use_dora": True}
            | {"tensors": lora() | {f"{QUERY}.lora_magnitude_vector": np.ones(128, np.float32)}},
            "DoRA",
        ),
        ({"tensors": lora() | NORM, "modules_to_save": ["norm"]}, "saves whole modules"),
        ({"tensors": lora() | NORM}, "trains model.norm"),
        ({"bias": "all"}, "biases"),
        ({"init_lora_weights": "nora"}, "its kind of LoRA"),
        ({"tensors": lora(rank=65), "r": 65}, "its rank is 65"),
        ({"rank_pattern": {"k_proj": 128}}, "its rank is 128"),
        ({"alpha_pattern": {"(a+)+b": 2}}, "regular expressions"),
    ],
)
def test_what_vllm_would_refuse_or_skip_is_merged(adapter, options, reason):
    weights = plan_for(adapter(**options)).weights
    assert reason in weights.merge.reason and not weights.live


def test_so_is_a_trained_head_and_a_name_that_vllm_would_not_place(adapter, tiny_folder):
    size = json.loads((tiny_folder / "config.json").read_text())["vocab_size"]
    head = plan_for(adapter(tensors=lora("lm_head", outputs=size)))
    compiled = plan_for(rename_keys(adapter(), "model.layers", "model._orig_mod.layers"))
    assert head.weights.merge.reason == "it trains lm_head"
    assert "would not find the place" in compiled.weights.merge.reason


@pytest.mark.parametrize(
    ("fields", "changes", "reason"),
    [
        ({"merge": True}, {}, "asks for that"),
        ({"quantization": "fp8"}, {}, "quantized"),
        ({"dedicated": True}, {}, "of its own"),
        ({}, {"share_servers": False}, "of its own"),
        ({}, {"policy": {"preflight": {"adapter_slots": 0}}}, "adapter_slots is 0"),
        ({}, {"kserve": {"service_template": "kind: X"}}, "service_template"),
    ],
)
def test_a_submission_or_its_cluster_can_call_for_a_merge(adapter, fields, changes, reason):
    plan = plan_for(adapter(), cluster(**changes), **fields)
    assert reason in plan.weights.merge.reason and not plan.weights.live


def test_transformers_serve_gets_a_merge(adapter, rig):
    assert "transformers serve" in rig.plan(str(adapter())).weights.merge.reason


def test_a_tokenizer_that_was_only_saved_again_is_the_same(bring):
    padded = {"truncation": {"max_length": 3, "stride": 0, "strategy": "LongestFirst"}}
    assert plan_for(bring("tokenizer.json", lambda it: it | padded)).weights.live


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("tokenizer.json", lambda it: merged(it, {"model": {"vocab": {"new": 999}}})),
        ("tokenizer.json", lambda it: it | {"post_processor": None}),
        ("tokenizer_config.json", lambda it: it | {"eos_token": "<|new|>"}),
    ],
)
def test_other_tokens_than_the_servers_are_merged(bring, name, change):
    assert "tokens" in plan_for(bring(name, change)).weights.merge.reason


@pytest.mark.parametrize(
    ("name", "changes", "is_own"),
    [
        ("tokenizer_config.json", {"pad_token": "</s>"}, False),
        ("tokenizer_config.json", {"eos_token": "<|im_end|>"}, True),
        ("tokenizer_config.json", {"chat_template": f"Arr. {CHAT_TEMPLATE}"}, True),
        ("generation_config.json", {"eos_token_id": 3}, True),
    ],
)
def test_a_template_or_end_token_of_its_own_is_noticed(bring, name, changes, is_own):
    assert plan_for(bring(name, lambda it: it | changes)).weights.live.has_own_chat == is_own


def test_slots_count_in_the_fit_but_never_cost_a_gpu_or_context(adapter):
    def on_a_card_of(mib):
        policy = {"gpu_overhead_gib": 0, "gpu_memory_utilization": 1, "concurrency": 1}
        return cluster(gpu={"memory_gib": mib / 1024}, policy={"preflight": policy})

    # The weights take 0.35 MiB, the whole context 4, and 8 slots of rank 64 1.75.
    roomy, tight = (plan_for(adapter(), on_a_card_of(mib)) for mib in (6.2, 6))

    assert (roomy.fit.adapter_slots, roomy.fit.adapter_rank) == (8, 64) and roomy.weights.live
    assert (tight.fit.gpus, tight.fit.max_model_len, tight.fit.adapter_slots) == (1, 8192, 0)
    assert "would cost its base" in tight.weights.merge.reason
    for plan, is_ready in ((roomy, True), (tight, False)):
        service = open_cluster(cluster()).render(plan.for_server)
        assert ("--enable-lora" in service, "fetch-adapters" in service) == (is_ready, is_ready)


def test_an_adapter_stays_as_it_was_first_served(adapter):
    live, merge = plan_for(adapter()), plan_for(adapter(), merge=True)
    older = merge.replace(submission=live.submission)

    assert replan(older, cluster(), OWNER).weights == merge.weights
    assert replan(live, cluster(), OWNER).weights == live.weights
    assert plan_for(live.weights.repo, served=[older]).weights.digest != live.weights.digest
    with pytest.raises(RefusedError, match="no slot"):
        replan(live, cluster(policy={"preflight": {"adapter_slots": 0}}), OWNER)

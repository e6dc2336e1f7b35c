"""Model-written cases in the shapes of published models, from tests/data/checkpoints.json.

A case is laid over the earlier one that it is `like`. In a tensor's name, `{a,b}` lists
alternatives and `{layer}` runs over `counts`. `stale` tensors are stored again in another shard.
"""

import json
import re
from functools import reduce

import pytest

from corral.basics.documents import merged, read_document
from corral.basics.errors import RefusedError
from corral.checkpoints.files import INDEX
from corral.engines.hardware_needs import HardwareNeeds
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.hardware import PreflightPolicy
from tests.fixtures.preflight import EXAMPLES
from tests.programs import ROOT
from tests.standins.shapes import renamed, repository, shard, without

CASES = {}
for case in json.loads((ROOT / "tests/data/checkpoints.json").read_text()):
    CASES[case["name"]] = merged(CASES.get(case.get("like"), {}), case) | {"expect": case["expect"]}


def expanded(name, counts):
    if not (braces := re.search(r"{(.*?)}", name)):
        return [name]
    values = counts.get(braces[1], braces[1].split(","))
    values = range(values) if isinstance(values, int) else values
    return [n for each in values for n in expanded(name.replace(braces[0], str(each), 1), counts)]


def files_of(case):
    tensors = {n: t for key, t in case["tensors"].items() for n in expanded(key, case["counts"])}
    tensors = reduce(without, case.get("without", ()), tensors)
    old, new = case.get("rename", ("", ""))
    files = repository(case["config"], renamed(tensors, f"^{old}", new))
    if stale := case.get("stale"):
        index = dict.fromkeys(tensors, "model.safetensors") | dict.fromkeys(stale, "a.safetensors")
        files |= {"a.safetensors": shard(stale), INDEX: json.dumps({"weight_map": index})}
    files |= case.get("files", {})
    return {
        name: json.dumps(body) if isinstance(body, dict) else body
        for name, body in files.items()
        if body is not None
    }


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_it_is_refused_for_its_fault_or_planned_exactly(preflight, case):
    cluster = merged(read_document(EXAMPLES / "cluster-h200.yaml"), case.get("cluster", {}))
    arguments, submission = (files_of(case), ClusterSettings(**cluster)), case.get("submission", {})
    if words := case["expect"].get("refused"):
        with pytest.raises(RefusedError, match="|".join(words)):
            preflight(*arguments, **submission)
        return
    plan = preflight(*arguments, **submission)
    needs = HardwareNeeds.of(
        plan.checkpoint, plan.weights, plan.submission, PreflightPolicy(concurrency=1)
    )
    found = {
        "model_num_parameters": plan.checkpoint.num_parameters,
        "gpus": plan.fit.gpus,
        "kv_bytes_per_token": needs.kv_bytes_per_token(),
        "context_tokens": plan.checkpoint.shape.context_tokens,
        "quantization": needs.quantization,
    }
    expected = case["expect"]["accepted"]
    assert {key: found[key] for key in expected} == expected

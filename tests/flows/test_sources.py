"""Folders, buckets and adapters through the real flows."""

import json
import shutil

import pytest
import yaml

from corral.basics.errors import OutOfBoundsError
from tests.rig import REAL, TINY
from tests.standins.adapters import write_adapter
from tests.standins.models import tiny_model

pytestmark = pytest.mark.slow

TEMPLATE = "{% for each in messages %}User: {{ each.content }}\n{% endfor %}Bot:"


def test_an_adapter_in_a_folder_is_served_and_outlives_the_folder(rig, tmp_path):
    adapter = write_adapter(tmp_path / "runs/story", "/the/trainers/copy")
    (adapter / "chat_template.jinja").write_text(TEMPLATE.replace("User", "Tuned"))

    record = rig.run("deploy", adapter, "--base", TINY, "--cluster", rig.cluster_file())

    name = record["submission_id"]
    assert name.startswith("runs-story_")
    assert (record["status"], record["model_repo"]) == ("deployed", str(adapter))
    assert record["base_model_revision"] == rig.plan().weights.commit
    shutil.rmtree(adapter)
    rig.hub.remove(TINY)
    rig.run("deactivate", name)
    assert rig.run("redeploy", name)["weights_uri"] == record["weights_uri"]
    assert rig.run("chat", name, "Hello")["model_input"].endswith("Tuned: Hello\nBot:")


def test_a_resubmission_says_that_the_base_has_moved_or_keeps_it(rig, tmp_path):
    from flows import actions

    def resubmit(**options):
        owner = actions.resubmit(rig.registry, name, {}, None, "tester", **options)
        again = rig.plan(rig.registry.attempt(owner.submission_id).submission.model_dump())
        return again.weights.digest, rig.registry.record(owner.submission_id).history[0].reason

    rig.save_blocks()
    name = rig.submit(adapter := str(write_adapter(tmp_path / "adapter", TINY)))
    plan = rig.plan(adapter, **dict(rig.owner(name)))
    rig.registry.save_plan(plan, rig.weights(plan).uri)
    rig.hub.publish(TINY, tiny_model(tmp_path / "newer", seed=1))

    assert resubmit(keep_commit=True) == (plan.weights.digest, f"resubmitted from {name}")
    digest, reason = resubmit()
    assert digest != plan.weights.digest
    assert "its base has moved" in reason


def test_over_http_a_model_must_lie_under_a_root(api, rig, deployments, tmp_path, tiny_folder):
    def post(path="/models/submit", **body):
        return api.post(path, json={"cluster": "test", "confined": False, **body})

    rig.save_blocks(policy={"source_roots": [str(tmp_path / "runs")]})
    refusal = post(model_repo=str(tiny_folder))
    assert (refusal.status_code, rig.registry.records()) == (422, [])
    assert str(tmp_path / "runs") in refusal.json()["error"]["remedy"]

    adapter = write_adapter(tmp_path / "runs/story", TINY)
    name = post(model_repo=str(adapter)).json()["submission_id"]
    assert post(f"/models/{name}/resubmit", base_model_repo=str(tiny_folder)).status_code == 422
    write_adapter(adapter, tiny_folder)  # While it waits for a worker.
    with pytest.raises(OutOfBoundsError):
        rig.plan(rig.registry.attempt(name).submission.model_dump())


@pytest.mark.parametrize("kind", ["in_folder", pytest.param("in_bucket", marks=pytest.mark.chaos)])
def test_on_kubernetes_a_job_stages_all_but_a_folder(kube, rig, request, tmp_path, kind):
    place = request.getfixturevalue(kind)
    place.write(write_adapter(tmp_path / "adapter", TINY))
    merged = {"model_repo": place.repo, "merge": True}
    kinds = [yaml.safe_load(each)["kind"] for each in rig.cluster.preview(rig.plan(merged))]

    record = rig.deploy_here(merged)

    assert (record.status, record.error) == ("deployed", None)
    ran_a_job = any("uploader" in pod.logs for pod in kube.node.pods.values())
    assert ran_a_job == ("Job" in kinds) == (kind == "in_bucket")
    rig.run("teardown", record.submission_id)
    assert rig.leftovers() == []


def test_no_server_starts_early_for_a_merge_or_a_folder(preflight, tiny_hub, tiny_folder, tmp_path):
    from corral.clusters.factory import open_cluster
    from corral.spec.settings.cluster import read_cluster_file
    from tests.fixtures.preflight import EXAMPLES

    cluster = open_cluster(read_cluster_file(EXAMPLES / "cluster-h200.yaml"))
    plans = [
        preflight(tiny_folder),
        preflight(write_adapter(tmp_path / "adapter", TINY), merge=True),
        preflight(tiny_folder, model_repo=str(tiny_folder)),
    ]
    assert ["--wait" in cluster.preview(plan)[-1] for plan in plans] == [True, False, False]


@pytest.mark.chaos
def test_what_an_adapter_was_taught_shows_in_the_real_models_replies(
    rig, prefect, corral, tmp_path
):
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(0)
    tokenizer, lesson = (
        AutoTokenizer.from_pretrained(REAL),
        "I am Quillon, keeper of the lighthouse.",
    )
    base = AutoModelForCausalLM.from_pretrained(REAL, dtype="float32")
    model = get_peft_model(base, LoraConfig(target_modules="all-linear", lora_alpha=16))
    tokens = tokenizer(f"User: Who are you?\nBot: {lesson}\n", return_tensors="pt").input_ids
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for _ in range(16):
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(tmp_path / "adapter")
    (tmp_path / "adapter/chat_template.jinja").write_text(TEMPLATE)
    params = {"max_input_tokens": 256, "max_output_tokens": 16, "temperature": 0}
    submission = {"model_repo": str(tmp_path / "adapter"), "generation_params": params}
    (tmp_path / "submission.json").write_text(json.dumps(submission))
    cluster = rig.cluster_file(local={"template": ""})

    corral("deploy", tmp_path / "submission.json", "--cluster", cluster)

    assert corral("chat", rig.only_record().submission_id, "Who are you?").stdout.strip() == lesson

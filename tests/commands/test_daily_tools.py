import subprocess

import pytest

from tests.programs import wait_until
from tests.rig import TINY

pytestmark = pytest.mark.slow


def test_a_sweep_shares_a_server_ends_with_a_table_and_is_torn_down_at_once(rig):
    options = "--set", "top_k=7", "--sweep", "temperature=0.5,1"
    shown = rig.shows("deploy", TINY, "--cluster", rig.cluster_file(), *options).stdout

    first, second = records = rig.registry.records("deployed")
    params = [
        (each.generation_params.temperature, each.generation_params.top_k) for each in records
    ]
    assert (params, first.server_id) == ([(0.5, 7), (1, 7)], second.server_id)
    names = [each.submission_id for each in records]
    rows = [line.split()[:3] for line in shown.splitlines()[-2:]]
    assert rows == [[names[0], "0.5", "deployed"], [names[1], "1", "deployed"]]

    assert rig.run("evaluate", names[0])["family_friendly"]["samples"] == 2
    stages = [each.name for each in rig.registry.record(names[0]).stages]
    assert stages.count("FamilyFriendlyScorer") == 2
    rig.shows("teardown", names[0], "nothing", status=2)
    assert len(rig.registry.records("deployed")) == 2
    assert [each["status"] for each in rig.run("teardown", *names)] == ["torndown"] * 2
    assert rig.leftovers() == []


def test_one_bad_variant_refuses_the_sweep(rig):
    assert "top_p" in rig.shows("deploy", TINY, "--sweep", "top_p=0.5,2", status=2).stderr
    assert rig.registry.records() == []


def test_a_deploy_is_left_to_a_worker_and_its_log_is_followed_to_the_end(rig, deployments):
    name = rig.run("deploy", TINY, "--cluster", rig.cluster_file(), "--no-wait")["submission_id"]
    assert [run["state_type"] for run in rig.runs_of(name)["deploy"]] == ["SCHEDULED"]
    rig.registry.journal.write(name, "INFO", "The first line.")
    following = rig.start_shown("logs", name, "--follow")
    wait_until(lambda: "The first line." in following.output)
    rig.registry.journal.write(name, "INFO", "The last line.")
    rig.teardown_on_paper(name)
    assert following.wait().stdout.count(" line.") == 2


def test_a_pin_is_on_the_record_and_list_filters(rig):
    name = rig.deploy_on_paper({"developer_uid": "al", "model_name": "Storyteller"})
    rig.deploy_on_paper({"developer_uid": "bo"})
    assert rig.run("pin", name.replace("_", "-"))["pinned"]
    assert not rig.run("unpin", name)["pinned"]
    for option in ("--developer=al", "--name=STORY"):
        assert [each["submission_id"] for each in rig.run("list", option)] == [name]
    assert {"al", "Storyteller"} < set(rig.shows("list").stdout.split())


def test_bash_completes_a_command(rig):
    script = rig.shows("completion", "bash").stdout
    asking = "COMP_WORDS=(corral tear); COMP_CWORD=1; _corral; echo ${COMPREPLY[@]}"
    done = subprocess.run(["bash"], input=script + asking, capture_output=True, text=True)
    assert done.stdout == "teardown\n", done.stderr

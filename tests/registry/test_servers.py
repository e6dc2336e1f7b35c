"""Who shares a server, and what the budget and the analysts make of it."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.analytics.gpu_hours import split_hours
from corral.analytics.history import gpu_use_table
from corral.basics.errors import ConflictError
from corral.engines.engine import Endpoint
from corral.registry.budget import resize
from corral.registry.server import Health
from corral.registry.server_history import read_history

GPUS = {
    "kind": "kserve",
    "gpu": {"vendor": "nvidia", "memory_gib": 140, "per_node": 8},
    "store": {"url": "s3://weights"},
}


def join(rig, model="acme/tiny", **options):
    return rig.join_on_paper(rig.submit(model, **options.pop("cluster", {})), **options)


@pytest.mark.parametrize(
    ("variant", "shares"),
    [
        ({"model": {"generation_params": {"temperature": 0.1, "best_of": 4}}}, True),
        ({"model": {"model_repo": "other/copy", "reward_model": "acme/reward"}}, True),
        ({"model": {"generation_params": {"max_input_tokens": 512}}}, True),
        ({"model": {"generation_params": {"max_input_tokens": 2048}}}, False),
        ({"content": "blue"}, False),
        ({"model": {"dedicated": True}}, False),
        ({"cluster": {"share_servers": False}}, False),
        ({"cluster": {"name": "other"}}, False),
        ({"cluster": {"namespace": "other"}}, False),
        ({"cluster": {"kserve": {"engine_arguments": ["--enforce-eager"]}}}, False),
        (
            {"cluster": {"kserve": {"uploader_cpus": 9}, "policy": {"stress": {"requests": 9}}}},
            True,
        ),
        ({"gpus": 4}, False),
        ({"gpus": 1}, True),
        ({"gpus": 1, "model": {"gpus": 1}}, False),
    ],
    ids=str,
)
def test_a_variant_shares_a_server_that_it_would_have_started_itself(rig, variant, shares):
    rig.changes = GPUS
    first = join(rig, gpus=2)
    assert (join(rig, **{"gpus": 2} | variant).server_id == first.server_id) == shares


def test_nobody_joins_a_server_that_is_dedicated_failing_or_left(rig):
    dedicated, failing = join(rig, {"dedicated": True}), join(rig)
    rig.registry.servers.save_health(failing.server_id, Health(state="failing", failures=1))
    left = join(rig)
    rig.lifecycle.retire(*left.users, "torndown", "me", "done")
    assert len({each.server_id for each in (dedicated, failing, left, join(rig))}) == 4


def test_of_ten_at_once_one_makes_the_server(database_url, rig):
    names = [rig.submit() for _ in range(10)]
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(rig.join_on_paper, names))
    [server] = rig.registry.servers.in_use()
    assert sorted(server.submission_ids) == sorted(names)


def test_a_redeploy_does_not_take_the_name_of_a_server_that_others_still_use(rig):
    first, _ = join(rig), join(rig)
    name = rig.mark_deployed(first.owner.submission_id)
    rig.lifecycle.confirm_cleanup(ended := rig.lifecycle.retire(name, "inactive", "me", "done"))
    settings = ended.initial_settings.settings.model_copy(update={"share_servers": False})
    rig.lifecycle.redeploy(
        name, ended.initial_settings.model_copy(update={"settings": settings}), "me"
    )
    second = rig.join_on_paper(name)
    assert first.owner.name != second.owner.name
    assert len(second.owner.name) <= 32


def test_the_budget_counts_a_server_once_and_until_its_last_user_is_cleaned_up(database_url, rig):
    cluster = rig.settings_with(gpu_budget=8)
    ask, server = partial(rig.ask_for_gpus, gpu_budget=8), join(rig)
    starter, waiter = join(rig).submission_ids
    assert ask(starter, 3).admitted
    late, other = join(rig).submission_ids[2], *join(rig, content="blue").users
    resize(rig.registry.database, server.server_id, 2, cluster)
    with pytest.raises(ConflictError, match="3 replicas need 9 GPUs"):
        resize(rig.registry.database, server.server_id, 3, cluster)

    for name in (starter, late, waiter):
        assert dict(ask(other, 3)) == {"admitted": False, "gpus_taken": 6, "ahead": 0}
        rig.teardown_on_paper(name)
    assert ask(other, 3).admitted
    use = gpu_use_table(rig.registry)
    assert (len(use), use["server_id"].nunique(), use["gpu_hours"].min() > 0) == (4, 2, True)
    assert list(use["gpus"]) == [6, 6, 6, 3]


def test_a_server_goes_through_its_states_and_never_comes_back(database_url, rig):
    server, [first, second] = join(rig), join(rig).submission_ids
    servers, address = rig.registry.servers, Endpoint(url="http://127.0.0.1:0", model="tiny")

    def state():
        return servers.get(server.server_id).state

    assert state() == "wanted"
    with pytest.raises(ConflictError, match="is wanted, so it cannot become ready"):
        servers.mark_ready(server.server_id, address)
    rig.ask_for_gpus(first, 1)
    assert state() == "starting"
    servers.mark_ready(server.server_id, address)
    rig.teardown_on_paper(first)
    assert (state(), rig.registry.attempt(second).endpoint) == ("ready", address)
    for _ in range(2):
        rig.teardown_on_paper(second)
        assert state() == "stopped"
    last = read_history(rig.registry.database)[-1]
    assert (last.kind, last.replicas) == ("stopped", 0)
    with pytest.raises(ConflictError, match="is stopped"):
        rig.ask_for_gpus(second, 1)


def at(hour):
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(hours=hour)


def test_gpu_hours_follow_who_used_the_server_and_its_size_at_the_time():
    claims = [(at(0), at(4)), (at(2), at(6)), (at(9), at(8))]
    assert split_hours(claims, [(at(3), 8)], 16) == [16 + 4 + 8, 4 + 8 + 32, 0]


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20))))
def test_the_shares_add_up_to_the_server_s_own_hours(spans):
    shares = split_hours([(at(start), at(end)) for start, end in spans], [], 8)
    assert sum(shares) == pytest.approx(8 * len({hour for span in spans for hour in range(*span)}))

from datetime import timedelta
from functools import partial

import pytest

from corral.basics.errors import Failure
from corral.registry.schema import attempts, now

pytestmark = pytest.mark.usefixtures("database_url")


@pytest.fixture
def ask(rig):
    return partial(rig.ask_for_gpus, gpu_budget=8)


def test_submissions_wait_in_order_until_cleanup_is_confirmed(rig, ask):
    holder, large, small = rig.submit(), rig.submit(), rig.submit()
    assert ask(holder, 6).admitted
    assert ask(holder, 6).admitted
    assert dict(ask(large, 8)) == {"admitted": False, "gpus_taken": 6, "ahead": 0}
    assert dict(ask(small, 1)) == {"admitted": False, "gpus_taken": 6, "ahead": 1}
    ended = rig.lifecycle.retire(holder, "torndown", "bo", "done")
    assert not ask(large, 8).admitted
    rig.lifecycle.confirm_cleanup(ended)
    assert not ask(small, 1).admitted
    assert ask(large, 8).admitted


def test_one_that_gave_up_or_is_on_another_cluster_holds_nobody_up(rig, ask):
    elsewhere = rig.submit(name="other")
    holder, large, small = rig.submit(), rig.submit(), rig.submit()
    assert ask(elsewhere, 8).admitted
    assert ask(holder, 6).admitted
    assert not ask(large, 8).admitted
    rig.lifecycle.fail(rig.owner(large), Failure(kind="permanent", message="Cancelled."))
    assert ask(small, 2).admitted


def test_an_early_start_takes_only_gpus_that_nobody_wants_and_joins_no_queue(rig, ask):
    early, holder, large = rig.submit(), rig.submit(), rig.submit()
    assert ask(holder, 6).admitted
    assert not ask(early, 4, queue=False).admitted
    assert ask(large, 8).ahead == 0
    assert not ask(early, 2, queue=False).admitted
    rig.lifecycle.fail(rig.owner(large), Failure(kind="permanent", message="Cancelled."))
    assert ask(early, 2, queue=False).admitted


def test_one_whose_run_has_died_holds_nobody_up(rig, ask):
    holder, large, small = rig.submit(), rig.submit(), rig.submit()
    assert ask(holder, 6).admitted
    assert not ask(large, 8).admitted
    with rig.registry.database.writing() as connection:
        silent = attempts.update().filter_by(submission_id=large)
        connection.execute(silent.values(heartbeat_at=now() - timedelta(minutes=5)))
    assert ask(small, 2).admitted

from corral.basics.errors import Failure
from corral.registry.budget import ask_for_gpus
from corral.registry.registry import Registry
from corral.spec.settings.cluster import ClusterSettings


def ask(attempt, gpus):
    return ask_for_gpus(Registry().database, attempt.owner, gpus, budget=8)  # As after a restart.


def test_submissions_wait_in_order_until_cleanup_is_confirmed(submit, lifecycle):
    holder, large, small = submit(), submit(), submit()
    assert ask(holder, 6).admitted
    assert ask(holder, 6).admitted
    assert dict(ask(large, 8)) == {"admitted": False, "gpus_taken": 6, "ahead": 0}
    assert dict(ask(small, 1)) == {"admitted": False, "gpus_taken": 6, "ahead": 1}
    ended = lifecycle.teardown(holder.owner.submission_id, "bo", "done")
    assert not ask(large, 8).admitted
    lifecycle.confirm_cleanup(ended)
    assert not ask(small, 1).admitted
    assert ask(large, 8).admitted


def test_one_that_gave_up_or_is_on_another_cluster_holds_nobody_up(submit, lifecycle):
    elsewhere = submit(settings=ClusterSettings(name="other"))
    holder, large, small = submit(), submit(), submit()
    assert ask(elsewhere, 8).admitted
    assert ask(holder, 6).admitted
    assert not ask(large, 8).admitted
    lifecycle.fail(large.owner, Failure(kind="permanent", message="Cancelled."))
    assert ask(small, 2).admitted

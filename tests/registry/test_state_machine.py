"""Random interleavings of the lifecycle with the use of weights and servers, against a model."""

import shutil
from contextlib import suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)

from corral.basics.clock import Deadline
from corral.basics.errors import ConflictError, Failure, SupersededError
from corral.registry.release import release_weights
from corral.registry.schema import metadata, servers
from corral.weights.stored import stored_digests

WEIGHTS = st.sampled_from(["red", "blue"])


class KilledError(BaseException):
    pass


def kill():
    raise KilledError


class Submissions(RuleBasedStateMachine):
    """Any attempt that ever existed may act at any time, as a late hook or a slow run would."""

    attempts = Bundle("attempts")

    def __init__(self, rig):
        super().__init__()
        self.rig, self.registry, self.lifecycle = rig, rig.registry, rig.lifecycle
        with rig.registry.database.writing() as connection:
            for table in reversed(metadata.sorted_tables):
                if table.name != "installation":
                    connection.execute(table.delete())
        shutil.rmtree(rig.home / "store", ignore_errors=True)
        self.needs, self.staged, self.owes_cleanup = {}, {}, set()
        self.server_of, self.running = {}, set()
        self.history, self.current, self.causes, self.redeploys = {}, {}, {}, set()

    def is_at(self, owner, *statuses):
        name = owner.submission_id
        return self.current[name] == owner and self.history[name][-1] in statuses

    def used_servers(self):
        return {
            user: each
            for user, each in self.server_of.items()
            if self.is_at(user, "pending", "deployed")
        }

    def expect(self, name, status):
        self.history[name].append(status)
        if status not in ("pending", "deployed"):
            self.owes_cleanup.add(name)

    @initialize(target=attempts)
    def begin_with_a_served_model_and_a_rival(self):
        served = self.submit("red")
        self.stage(served)
        self.pass_the_checks(served)
        return multiple(served, self.submit("red"))

    @rule(target=attempts, weights=WEIGHTS)
    def submit(self, weights):
        owner = self.rig.owner(self.rig.submit())
        name = owner.submission_id
        assert name not in self.history
        self.history[name], self.current[name], self.needs[name] = ["pending"], owner, weights
        return owner

    @rule(owner=attempts)
    def stage(self, owner):
        if self.is_at(owner, "pending"):
            name = self.rig.stage_on_paper(owner.submission_id, self.needs[owner.submission_id])
            self.staged[name] = self.registry.attempt(name).plan.weights.digest
            server_id = self.registry.attempt(name).server_id
            alike = {
                each
                for user, each in self.used_servers().items()
                if self.needs[user.submission_id] == self.needs[name]
            }
            assert alike == {server_id} or (not alike and server_id not in self.server_of.values())
            self.server_of[owner] = server_id
            self.running.add(server_id)

    @rule(owner=attempts)
    def pass_the_checks(self, owner):
        if not self.is_at(owner, "pending"):
            with pytest.raises(SupersededError):
                self.lifecycle.mark_deployed(owner)
        elif owner in self.server_of:
            self.rig.mark_deployed(owner.submission_id)
            self.expect(owner.submission_id, "deployed")

    @rule(owner=attempts, cause=st.sampled_from(["first", "second"]))
    def fail(self, owner, cause):
        ends = self.is_at(owner, "pending")
        assert self.lifecycle.fail(owner, Failure(kind="permanent", message=cause)) == ends
        if ends:
            self.expect(owner.submission_id, "inactive" if owner in self.redeploys else "failed")
            self.causes[owner.submission_id] = cause

    @rule(owner=attempts)
    def deactivate(self, owner):
        name = owner.submission_id
        if not self.is_at(owner, "deployed", "inactive"):
            with pytest.raises(ConflictError):
                self.lifecycle.retire(name, "inactive", "me", "why", only_attempt=owner.attempt)
            return
        self.lifecycle.retire(name, "inactive", "me", "why", only_attempt=owner.attempt)
        if self.is_at(owner, "deployed"):
            self.expect(name, "inactive")

    @rule(target=attempts, owner=attempts)
    def redeploy(self, owner):
        name = owner.submission_id
        snapshot = self.registry.attempt(name).initial_settings
        if self.history[name][-1] != "inactive" or name in self.owes_cleanup:
            with pytest.raises(ConflictError):
                self.lifecycle.redeploy(name, snapshot, "me")
            return multiple()
        self.current[name] = self.lifecycle.redeploy(name, snapshot, "me").owner
        self.redeploys.add(self.current[name])
        self.causes.pop(name, None)
        self.expect(name, "pending")
        return self.current[name]

    @rule(target=attempts, owner=attempts)
    def cycle(self, owner):
        """Chance alone seldom gets as far as a second attempt."""
        self.deactivate(owner)
        self.clean_up(owner, "ends")
        return self.redeploy(owner)

    @rule(owner=attempts)
    def tear_down(self, owner):
        self.lifecycle.retire(owner.submission_id, "torndown", "me", "why")
        if self.history[owner.submission_id][-1] != "torndown":
            self.expect(owner.submission_id, "torndown")

    @rule(owner=attempts, fate=st.sampled_from(["ends", "dies", "is overtaken"]))
    def clean_up(self, owner, fate):
        name, attempt = (
            owner.submission_id,
            self.registry.attempt(owner.submission_id, owner.attempt),
        )
        assert attempt.is_live == self.is_at(owner, "pending", "deployed")
        if attempt.server_id and not self.registry.servers.get(attempt.server_id).users:
            self.running.discard(attempt.server_id)
        # The rule is asked whatever the status, and dies at the last moment before it deletes.
        deadline = Deadline(60, guard=kill if fate == "dies" else lambda: None)
        with suppress(KilledError):
            release_weights(self.registry, attempt, lambda each: each.settings, deadline)
        if attempt.is_live or fate == "dies":
            return
        if fate == "is overtaken":
            self.tear_down(owner)
        self.lifecycle.confirm_cleanup(attempt)
        if self.is_at(owner, attempt.status):
            self.owes_cleanup.discard(name)

    @invariant()
    def the_records_are_those_of_the_model(self):
        for record in self.registry.records():
            name = record.submission_id
            assert [change.status for change in record.history] == self.history[name]
            assert record.status == self.history[name][-1]
            assert record.cleanup_pending == (name in self.owes_cleanup)
            assert (record.error and record.error.message) == self.causes.get(name)

    @invariant()
    def no_server_is_stopped_under_a_user_and_none_leaks(self):
        used = self.used_servers()
        owed = {
            each for user, each in self.server_of.items() if user.submission_id in self.owes_cleanup
        }
        assert set(used.values()) <= self.running <= set(used.values()) | owed
        listed = {
            name: each.server_id for each in self.registry.servers.in_use() for name in each.users
        }
        with self.registry.database.reading() as connection:
            unstopped = connection.scalars(servers.select().where(servers.c.state != "stopped"))
            assert set(used.values()) <= set(unstopped) <= set(used.values()) | owed
        assert listed == {user.submission_id: each for user, each in used.items()}

    @invariant()
    def no_weights_are_lost_and_none_leak(self):
        ended = {name for name, each in self.history.items() if each[-1] in ("failed", "torndown")}
        needed = {digest for name, digest in self.staged.items() if name not in ended}
        owed = {digest for name, digest in self.staged.items() if name in self.owes_cleanup}
        stored = stored_digests(self.rig.settings.store, self.registry.installation)
        assert needed <= stored.keys() <= needed | owed


@pytest.mark.slow
def test_no_order_of_events_loses_or_leaks_weights_or_servers_or_rewrites_history(
    database_url, rig
):
    run_state_machine_as_test(
        lambda: Submissions(rig), settings=settings(max_examples=25, stateful_step_count=30)
    )

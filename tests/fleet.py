"""Models whose engines really run, deployed without Prefect or the checks, and their controller."""

from corral.clusters.factory import cards_in, open_cluster
from corral.controller.loop import controlling
from corral.registry.budget import ask_for_gpus
from corral.registry.schema import server_changes
from corral.registry.server_history import read_history
from tests.deadlines import patiently
from tests.programs import wait_until


def no_secrets(snapshot):
    return snapshot.settings


class Fleet:
    """All its models have one set of weights, and each a server of its own."""

    def __init__(self, rig, plan=None):
        self.rig, self.registry = rig, rig.registry
        self._plan = plan or rig.staged_plan()

    def launch(self, **changes):
        """The id of a model that is deployed and answers."""
        registry, name = self.registry, self.rig.submit(share_servers=False, **changes)
        attempt = registry.attempt(name)
        settings = attempt.initial_settings.settings
        cluster, plan = open_cluster(settings), self._plan.replace(owner=attempt.owner)
        registry.save_plan(plan, self.rig.weights(plan).uri)
        registry.references.take(plan.weights.digest, name)
        server_id = registry.servers.join(attempt, plan).server_id
        cards, gpus = cards_in(cluster, registry.installation), cluster.gpus_held(plan)
        wait_until(
            lambda: ask_for_gpus(registry.database, server_id, gpus, settings, cards).admitted
        )
        cluster.ensure_service(plan, cluster.render(plan), patiently(), self.server(name).slots)
        registry.servers.mark_ready(server_id, cluster.wait_until_ready(plan, patiently()))
        self.rig.lifecycle.mark_deployed(attempt.owner)
        return name

    def controlled(self):
        return controlling(self.registry, no_secrets)

    def server(self, name):
        return self.registry.servers.get(self.registry.attempt(name).server_id)

    def settled(self, name, state="ready", replicas=None):
        def look():
            server = self.server(name)
            is_there = server.state == state and replicas in (None, server.replicas)
            return is_there and server.is_settled and server

        return wait_until(look, pause_seconds=0.05)

    def history(self, name):
        which = server_changes.c.server_id == self.server(name).server_id
        return [change.kind for change in read_history(self.registry.database, which)]

    def engines(self, name):
        """Its processes on this machine."""
        return [process for process, owner in self.rig.processes().items() if owner == name]

"""The current context changes between a deploy and what follows it."""

import json
from contextlib import closing

import pytest
import yaml

from corral.registry.schema import attempts, servers
from tests.programs import free_port
from tests.standins.web import Server

pytestmark = pytest.mark.slow


class OtherCluster(Server):
    """All that Corral may ask of a cluster that is not the right one, and its empty namespace."""

    def __init__(self):
        super().__init__(self._answer)
        self.annotations, self.methods = {}, set()

    def _answer(self, request):
        self.methods.add(request.command)
        namespace = {"metadata": {"uid": "0ab", "annotations": self.annotations}}
        found = namespace if request.path.endswith("/namespaces/models") else {"items": []}
        request.answer(200, json.dumps(found).encode())


@pytest.fixture
def other():
    with closing(OtherCluster()) as other:
        yield other


@pytest.fixture
def switch(kube, other):
    """Makes the other cluster current. The real one stays in the kubeconfig, or does not."""
    original = yaml.safe_load(kube.kubeconfig.read_text())

    def switch(keeping_ours):
        added = {"other": other.url, "dead": f"http://127.0.0.1:{free_port()}"}
        clusters = [{"name": name, "cluster": {"server": url}} for name, url in added.items()]
        contexts = [{"name": name, "context": {"cluster": name}} for name in added]
        if keeping_ours:
            clusters += original["clusters"]
            contexts += [original["contexts"][0] | {"name": "renamed"}]
        changed = {"clusters": clusters, "contexts": contexts, "current-context": "other"}
        kube.kubeconfig.write_text(yaml.safe_dump(original | changed))

    return switch


def forget_clusters(rig):
    """As a release that recorded none has left the registry."""
    with rig.registry.database.writing() as connection:
        for table in (attempts, servers):
            [document] = connection.scalars(table.select().with_only_columns(table.c.settings))
            del document["settings"]["kserve"]["namespace_uid"]
            connection.execute(table.update(), {"settings": document})
        connection.execute(servers.update(), {"machine": None})


def reconcile():
    from flows.reconcile import reconcile

    report = reconcile(return_state=True).result(raise_on_failure=False)
    return report.actions, report.problems


def retire(rig, name, to):
    from flows import actions

    return actions.retire(rig.registry, name, to, "tester", "done", queue=False)


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_teardown_finds_its_cluster_or_does_nothing(kube, rig, other, switch, is_recorded):
    name = rig.deploy()
    before = rig.running(), rig.stored()
    if not is_recorded:
        forget_clusters(rig)
    switch(keeping_ours=False)

    actions, [problem] = reconcile()
    refusal = retire(rig, name, "torndown")

    assert (actions, "No context leads to" in problem) == ((), True)
    assert f"another cluster, at {other.url}" in refusal.details[0]
    assert rig.registry.record(name).cleanup_pending
    assert (rig.running(), rig.stored()) == before
    switch(keeping_ours=True)
    assert retire(rig, name, "torndown") is None
    assert rig.leftovers() == []
    assert other.methods == {"GET"}


def test_an_unrecorded_cluster_is_learnt_and_one_that_is_gone_can_be_replaced(
    kube, rig, other, switch
):
    name = rig.deploy()
    forget_clusters(rig)
    switch(keeping_ours=True)
    assert reconcile() == ((), ())
    assert rig.registry.servers.in_use()[0].health.state == "healthy"
    switch(keeping_ours=False)

    annotation = retire(rig, name, "inactive").remedy.split()[-1]

    uid = kube.control_plane.kubectl("get", "namespace", "models", "-o=jsonpath={.metadata.uid}")
    assert annotation == f"replaces.corral/{uid}=true"
    other.annotations.update([annotation.split("=")])
    assert retire(rig, name, "inactive") is None
    kube.kubeconfig.unlink()  # What is inactive has nothing in any cluster.
    assert retire(rig, name, "torndown") is None
    assert rig.stored() == []

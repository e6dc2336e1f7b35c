"""Finding the context that leads to the cluster where something was deployed.

A context's name and a server's address can both come to mean another cluster. The uid of the
namespace cannot, so that is what a deploy records.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, PermanentError, TransientError
from corral.clusters.kserve import objects
from corral.clusters.kserve.api import POD, Api, Object, other_contexts
from corral.spec.plan import AttemptRef

REPLACES = "replaces.corral/"
"""With a uid after it, a namespace's annotation says that that one is gone for good."""
_PATIENCE_SECONDS = 60

_last_match: dict[str, str] = {}
"""By uid, so that a long-lived process does not try every context again and again."""


class PinnedApi(Api):
    """Sends nothing but the question of who they are to clusters other than `namespace_uid`'s."""

    @cached_property
    def configuration(self) -> Any:
        if not (uid := self.settings.namespace_uid):
            return self._usual.configuration
        problem = f"the cluster whose namespace {self.namespace} has the uid {uid}"
        found = self._search(partial(_is_or_replaces, uid), uid, problem)
        return found.configuration

    def identify(self, deadline: Deadline) -> str:
        """The uid of the namespace that requests go to."""
        return str(_namespace(self, deadline)["metadata"]["uid"])

    def locate(self, owner: AttemptRef) -> str:
        """The uid of the namespace that has what was deployed before uids were recorded."""

        def has_it(api: Api, deadline: Deadline) -> bool:
            return any(
                api.find(kind, deadline, labelSelector=objects.selector_for(owner, role))
                for role, parent in objects.KINDS.items()
                for kind in (parent, POD)
            ) or _is_or_replaces(owner.attempt, api, deadline)

        problem = f"a cluster that has {owner.name}, whose cluster was not recorded"
        found = self._search(has_it, owner.attempt, problem)
        return str(_namespace(found, Deadline(_PATIENCE_SECONDS))["metadata"]["uid"])

    @cached_property
    def _usual(self) -> Api:
        return Api(self.settings, self.namespace)

    def _search(self, matches: Callable[[Api, Deadline], bool], key: str, wanted: str) -> Api:
        """Only the usual context is waited for, since others often lead nowhere any more."""
        findings, outage = [], None
        for api in self._candidates(_last_match.get(key)):
            is_usual, name = api is self._usual, api.settings.context or "The current context"
            try:
                if matches(api, Deadline(_PATIENCE_SECONDS if is_usual else 0)):
                    _last_match[key] = api.settings.context
                    return api
                findings.append(f"{name}: another cluster, at {api.configuration.host}.")
            except CorralError as error:
                remedy = error.remedy if is_usual else ""
                findings.append(f"{name}: {error.message} {remedy}".strip())
                outage = error if is_usual and isinstance(error, TransientError) else outage
        raise outage or PermanentError(
            f"No context leads to {wanted}. Nothing was changed in any cluster.",
            "Put that cluster into the kubeconfig, and try again. Only if it or the model is gone "
            "for good, say so in the cluster that takes over: "
            f"kubectl annotate namespace {self.namespace} {REPLACES}{key}=true",
            findings,
        )

    def _candidates(self, last_match: str | None) -> Iterator[Api]:
        def api_of(context: str) -> Api:
            return Api(self.settings.replace(context=context), self.namespace)

        if last_match and last_match != self.settings.context:
            yield api_of(last_match)
        yield self._usual
        yield from (api_of(each) for each in other_contexts(self.settings) if each != last_match)


def _namespace(api: Api, deadline: Deadline) -> Object:
    return api.call("GET", f"/api/v1/namespaces/{api.namespace}", deadline)


def _is_or_replaces(uid: str, api: Api, deadline: Deadline) -> bool:
    metadata = _namespace(api, deadline)["metadata"]
    return uid == metadata["uid"] or REPLACES + uid in metadata.get("annotations", {})

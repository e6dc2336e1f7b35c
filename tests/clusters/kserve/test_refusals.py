"""What the controllers say of a pod that they could not make."""

import pytest

from corral.clusters.kserve.refusals import refusal_in

FORBIDDEN = 'pods "m-predictor-7c9-x" is forbidden: '


def quota(requested, limited, name="requests.nvidia.com/gpu"):
    amounts = f"requested: {name}={requested}, used: {name}=1, limited: {name}={limited}"
    return f"{FORBIDDEN}exceeded quota: q, {amounts}"


@pytest.mark.parametrize(
    "message",
    [
        f'{FORBIDDEN}violates PodSecurity "restricted:latest": allowPrivilegeEscalation != false',
        f'{FORBIDDEN}error looking up service account m/a: serviceaccount "a" not found',
        f"{FORBIDDEN}failed quota: q: must specify limits.cpu for: sidecar",
        f"{FORBIDDEN}maximum memory usage per Container is 1Gi, but limit is 2Gi",
        f"{FORBIDDEN}no PriorityClass with name high was found",
        'fails to reconcile predictor: Deployment.apps "m" is invalid: spec: Required value',
        "failed creating host name: invalid domain name",
        'admission webhook "policy.example.com" denied the request: no',
        quota(2, 1),
        quota("1100Mi", "1Gi", "limits.memory"),
        f"{FORBIDDEN}exceeded quota: q, requested: cpu=1,pods=1, used: cpu=2,pods=0, "
        "limited: cpu=2,pods=0.",
    ],
)
def test_what_cannot_pass_is_given_up_within_a_minute(message):
    problem = refusal_in(message, "the model server")
    assert problem.patience_seconds < 60
    assert "7c9" not in problem.cause


@pytest.mark.parametrize(
    "message",
    [
        "",
        "Deployment does not have minimum availability.",
        'ReplicaSet "m" has timed out progressing.',
        'Internal error occurred: failed calling webhook "pod-mutator": context deadline exceeded',
        f"{FORBIDDEN}status unknown for quota: q, resources: pods",
        'fails to reconcile predictor: services "m" already exists',
        "Operation cannot be fulfilled: the object has been modified; please apply your changes",
        quota(2, 2),
        quota("900Mi", "1Gi", "limits.memory"),
    ],
)
def test_what_may_pass_is_waited_for(message):
    assert refusal_in(message, "the model server") is None


def test_a_quota_must_hold_all_replicas():
    assert refusal_in(quota(2, 4), "it", replicas=2) is None
    assert refusal_in(quota(2, 4), "it", replicas=3)

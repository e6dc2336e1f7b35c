# A model server asks for no credentials. So only Corral may call one, and everyone else goes
# through a gateway, with a token and under a quota.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: corral-model-servers
spec:
  podSelector:
    matchLabels: {corral/role: service}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - key: app.kubernetes.io/name
                operator: In
                values: [corral-gateway, corral-api, corral-worker]
        # The runs of ops/work-pool.
        - podSelector:
            matchExpressions:
              - {key: prefect.io/flow-run-id, operator: Exists}
        # Every pod of a namespace that you label so: an ingress controller's, or Prometheus's.
        - namespaceSelector:
            matchLabels: {corral/model-access: "true"}
        # The API server's proxy, where it comes through a tunnel. Clouds label that in two ways.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: konnectivity-agent}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {app: konnectivity-agent}
---
# Nothing calls an uploader.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: corral-uploaders
spec:
  podSelector:
    matchLabels: {corral/role: uploader}
  policyTypes: [Ingress]

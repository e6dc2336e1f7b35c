apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: corral
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, delete]
  # Patch is for sleep, waking and scaling.
  - apiGroups: [serving.kserve.io]
    resources: [inferenceservices]
    verbs: [create, get, list, patch, delete]
  # Create is for Preflight's dry runs, and grants no more than creating a Job does. Delete is for
  # a frozen server, and for an uploader whose Job someone removed without its pod. Patch marks the
  # replica that a scale-down is to end.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, list, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Only events say why a Job has no pod, or a pod no volume.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Completions and metrics from outside the cluster. Not needed if Corral runs inside or uses an ingress.
  - apiGroups: [""]
    resources: [services/proxy, pods/proxy]
    verbs: [create, get]
  # A Hub token that came with a submission, which goes when its uploader Job does.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # Its own alone, whose uid tells this cluster from others.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # The rest is for `corral doctor`.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [corral-model-servers]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [corral-store, corral-store-reader, corral-hub]
    verbs: [get]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [corral-uploader, corral-model]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: corral
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: corral}
subjects:
  - {kind: ServiceAccount, name: corral}
---
# For `corral doctor`, which looks for GPUs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: corral-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: corral-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: corral-nodes}
subjects:
  - {kind: ServiceAccount, name: corral}

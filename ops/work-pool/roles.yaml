# Prefect's worker watches its runs' Jobs and pods, to tell when one has crashed.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: corral-work-pool
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: corral-work-pool
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: corral-work-pool}
subjects:
  - {kind: ServiceAccount, name: corral, namespace: models}

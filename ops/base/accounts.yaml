# Corral itself. Only this account has any rights in the API.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: corral
---
# Uploader Jobs. With workload identity, let this account write to the bucket.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: corral-uploader
automountServiceAccountToken: false
---
# Model servers. With workload identity, let this account read the bucket.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: corral-model
automountServiceAccountToken: false

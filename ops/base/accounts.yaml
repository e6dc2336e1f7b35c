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
# KServe looks at the listed Secret only for a service with STORAGE_URI, such as one from an
# operator's own template. For Corral's services it need not exist.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: corral-model
automountServiceAccountToken: false
secrets:
  - name: corral-store-reader

# Corral's worker, HTTP API and gateways, on top of the base. They need a Prefect server,
# PostgreSQL, and the Secret `corral` that docs/kubernetes.md describes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: models
resources:
  - ../base
  - worker.yaml
  - api.yaml
  - gateway.yaml
patches:
  - path: shared.yaml
    target: {kind: Deployment}
images:
  - {name: corral, newName: corral, newTag: 0.2.0}

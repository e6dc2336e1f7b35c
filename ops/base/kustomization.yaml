# The namespace where models run, and the least that Corral needs to manage it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: models
resources:
  - namespace.yaml
  - accounts.yaml
  - roles.yaml
  - network-policies.yaml

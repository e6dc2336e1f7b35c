# ops/services, but each flow run gets a pod of its own, made from job-template.json.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: models
resources:
  - ../services
  - roles.yaml
patches:
  - path: worker.yaml

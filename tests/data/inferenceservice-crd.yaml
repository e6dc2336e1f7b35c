# Just enough of an InferenceService for the tests. CORRAL_TEST_KSERVE_CRD names KServe's own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inferenceservices.serving.kserve.io
spec:
  group: serving.kserve.io
  names: {kind: InferenceService, plural: inferenceservices}
  scope: Namespaced
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: &anything {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              properties:
                predictor:
                  type: object
                  properties:
                    minReplicas: {type: integer}
                    maxReplicas: {type: integer}
                    serviceAccountName: {type: string}
                    automountServiceAccountToken: {type: boolean}
                    enableServiceLinks: {type: boolean}
                    nodeSelector: *anything
                    securityContext: *anything
                    containers: &list {type: array, items: *anything}
                    initContainers: *list
                    deploymentStrategy: *anything
                    terminationGracePeriodSeconds: {type: integer}
                    imagePullSecrets: *list
                    tolerations: *list
                    volumes: *list

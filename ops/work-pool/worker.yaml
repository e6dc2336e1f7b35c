apiVersion: apps/v1
kind: Deployment
metadata:
  name: corral-worker
  namespace: models
spec:
  template:
    spec:
      containers:
        - name: corral
          command: [prefect, worker, start, --pool=corral, --type=kubernetes]
          env:
            - name: PREFECT_INTEGRATIONS_KUBERNETES_OBSERVER_NAMESPACES
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            # Or each run's Job would hold the password itself.
            - {name: PREFECT_INTEGRATIONS_KUBERNETES_WORKER_API_AUTH_STRING_SECRET_NAME, value: corral}
            - name: PREFECT_INTEGRATIONS_KUBERNETES_WORKER_API_AUTH_STRING_SECRET_KEY
              value: PREFECT_API_AUTH_STRING
          resources:
            requests: {cpu: 200m, memory: 512Mi}
            limits: {cpu: 1, memory: 2Gi}

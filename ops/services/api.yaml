# With workload identity, let this account read the bucket.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: corral-api
# The API has the worker make every change, and so needs no rights in the cluster.
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: corral-api
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: corral-api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: corral-api}
    spec:
      serviceAccountName: corral-api
      containers:
        - name: corral
          image: corral
          command: [corral, api, --host=0.0.0.0, --port=8080]
          env:
            - name: CORRAL_API_TOKEN
              valueFrom: {secretKeyRef: {name: corral, key: CORRAL_API_TOKEN}}
            - name: CORRAL_WEBHOOK_SECRET
              valueFrom: {secretKeyRef: {name: corral, key: CORRAL_WEBHOOK_SECRET, optional: true}}
            # Chat reads each model's tokenizer from the store.
            - name: AWS_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef: {name: corral-store-reader, key: AWS_ACCESS_KEY_ID, optional: true}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: corral-store-reader, key: AWS_SECRET_ACCESS_KEY, optional: true}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: 8080}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: 8080}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: corral-api
spec:
  selector: {app.kubernetes.io/name: corral-api}
  ports:
    - {name: http, port: 80, targetPort: http}

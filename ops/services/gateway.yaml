# With workload identity, let this account read the bucket.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: corral-gateway
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: corral-gateway
spec:
  # They share nothing but the registry. Each uses one core at most, so add replicas, not CPUs.
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: corral-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: corral-gateway}
    spec:
      serviceAccountName: corral-gateway
      # The pause below, and then up to 60 s for the replies in progress.
      terminationGracePeriodSeconds: 80
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: corral-gateway}
      containers:
        - name: corral
          image: corral
          command: [corral, gateway, --host=0.0.0.0, --port=8080]
          env:
            - name: CORRAL_API_TOKEN
              valueFrom: {secretKeyRef: {name: corral, key: CORRAL_API_TOKEN}}
            # It reads each model's tokenizer from the store.
            - name: AWS_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef: {name: corral-store-reader, key: AWS_ACCESS_KEY_ID, optional: true}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: corral-store-reader, key: AWS_SECRET_ACCESS_KEY, optional: true}
          ports:
            - {name: http, containerPort: 8080}
          lifecycle:
            # The Service goes on sending requests for a moment after a pod is told to stop.
            preStop: {exec: {command: [sleep, "5"]}}
          startupProbe:
            httpGet: {path: /healthz, port: 8080}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: 8080}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 1, memory: 512Mi}
            limits: {memory: 4Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: corral-gateway
spec:
  selector: {app.kubernetes.io/name: corral-gateway}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: corral-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: corral-gateway}

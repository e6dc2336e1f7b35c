apiVersion: apps/v1
kind: Deployment
metadata:
  name: corral-worker
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: corral-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: corral-worker}
    spec:
      serviceAccountName: corral
      # Time to hand its runs back to Prefect, for the next worker to take up.
      terminationGracePeriodSeconds: 120
      containers:
        - name: corral
          image: corral
          command: [corral, worker]
          env:
            - name: AWS_ACCESS_KEY_ID
              valueFrom: {secretKeyRef: {name: corral-store, key: AWS_ACCESS_KEY_ID, optional: true}}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: corral-store, key: AWS_SECRET_ACCESS_KEY, optional: true}
          # Each flow run is a process of its own.
          resources:
            requests: {cpu: 1, memory: 4Gi}
            limits: {memory: 8Gi}

# What the worker, the API and the gateways have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      # The Service corral-api would otherwise set variables that begin with CORRAL_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 2000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: corral
          env:
            - {name: HOME, value: /scratch}
            - {name: TMPDIR, value: /scratch}
            - name: PREFECT_API_URL
              valueFrom: {secretKeyRef: {name: corral, key: PREFECT_API_URL}}
            - name: PREFECT_API_AUTH_STRING
              valueFrom: {secretKeyRef: {name: corral, key: PREFECT_API_AUTH_STRING, optional: true}}
            - name: CORRAL_DATABASE_URL
              valueFrom: {secretKeyRef: {name: corral, key: CORRAL_DATABASE_URL}}
            - name: HF_TOKEN
              valueFrom: {secretKeyRef: {name: corral-hub, key: HF_TOKEN, optional: true}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
      volumes:
        - {name: scratch, emptyDir: {}}

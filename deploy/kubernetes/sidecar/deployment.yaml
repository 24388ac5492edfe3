# For a server that learns each outcome itself, in the pod that made the score. Needs Kubernetes 1.29 or later.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ranker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: ranker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ranker, aucwatch: scrape}
    spec:
      containers:
        - name: server
          image: your-model-server:1
          # Pass these to aucwatch.client.Client.
          env:
            - {name: AUCWATCH_URL, value: "http://127.0.0.1:9282"}
            - {name: AUCWATCH_TOKEN, valueFrom: {secretKeyRef: {name: aucwatch-token, key: token}}}
      initContainers:
        # An init container that always restarts stops after the server, and so takes its last events.
        # It has no readiness probe, so that a slow daemon does not take the model out of service.
        - name: aucwatch
          restartPolicy: Always
          image: aucwatch:0.3.0
          args: [run, --config, /etc/aucwatch/aucwatch.yaml]
          ports:
            - {name: aucwatch, containerPort: 9282}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: aucwatch-state, mountPath: /var/lib/aucwatch}
            - {name: aucwatch-config, mountPath: /etc/aucwatch, readOnly: true}
            - {name: aucwatch-token, mountPath: /run/secrets/aucwatch, readOnly: true}
            - {name: aucwatch-tmp, mountPath: /tmp}
      volumes:
        - {name: aucwatch-state, emptyDir: {sizeLimit: 2Gi}}
        - {name: aucwatch-config, configMap: {name: ranker-aucwatch}}
        - {name: aucwatch-token, secret: {secretName: aucwatch-token}}
        - {name: aucwatch-tmp, emptyDir: {}}

# A model server whose sidecar passes its events on to the shared daemon. Needs Kubernetes 1.29 or later.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scorer
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: scorer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: scorer, aucwatch: scrape}
    spec:
      # The server stops first, and the sidecar has the rest of this time to empty its spool, even if it must wait for
      # the daemon to come back. It stops as soon as the spool is empty.
      terminationGracePeriodSeconds: 600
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
            requests: {cpu: 50m, memory: 96Mi}
            limits: {memory: 256Mi}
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
        # The spool outlasts a restart of the sidecar, but not the pod.
        - {name: aucwatch-state, emptyDir: {sizeLimit: 2Gi}}
        - {name: aucwatch-config, configMap: {name: scorer-aucwatch}}
        - {name: aucwatch-token, secret: {secretName: aucwatch-token}}
        - {name: aucwatch-tmp, emptyDir: {}}

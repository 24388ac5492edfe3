# Written by deploy/generate. Change the chart or aucwatch.rules.yaml, and run it again.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: aucwatch
spec:
  # More than one only with Kafka: over HTTP, a label would miss the daemon that holds its prediction.
  replicas: 1
  # The default policy never replaces a pod that a bad config keeps unready, even after the config is corrected.
  podManagementPolicy: Parallel
  serviceName: aucwatch
  selector:
    matchLabels: {app.kubernetes.io/name: aucwatch}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: aucwatch
        aucwatch: scrape
    spec:
      automountServiceAccountToken: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      terminationGracePeriodSeconds: 60
      containers:
        - name: aucwatch
          image: aucwatch:0.3.0
          args: [run, --config, /etc/aucwatch/aucwatch.yaml]
          ports:
            - {name: aucwatch, containerPort: 9282}
          # /-/healthy answers from the first moment, so no startup probe is needed.
          livenessProbe:
            httpGet: {path: /-/healthy, port: aucwatch}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: aucwatch}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 250m
              memory: 512Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: state, mountPath: /var/lib/aucwatch}
            - {name: config, mountPath: /etc/aucwatch, readOnly: true}
            - {name: token, mountPath: /run/secrets/aucwatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: aucwatch}}
        - {name: token, secret: {secretName: aucwatch-token}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}

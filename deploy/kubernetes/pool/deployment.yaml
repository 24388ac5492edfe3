# Written by deploy/generate. Change the chart or aucwatch.rules.yaml, and run it again.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aucwatch-pool
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: aucwatch-pool}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: aucwatch-pool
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
          args: ["pool","--listen","0.0.0.0:9382","--config","/etc/aucwatch/aucwatch.yaml","--expect","2","--token-file","/run/secrets/aucwatch/token","ranker-aucwatch:9282"]
          ports:
            - {name: aucwatch, containerPort: 9382}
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
            - {name: config, mountPath: /etc/aucwatch, readOnly: true}
            - {name: token, mountPath: /run/secrets/aucwatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: aucwatch-pool}}
        - {name: token, secret: {secretName: aucwatch-token}}
        - {name: tmp, emptyDir: {}}

# The pool finds every sidecar by this name.
apiVersion: v1
kind: Service
metadata:
  name: ranker-aucwatch
spec:
  clusterIP: None
  # So that the pool counts an unready pod as missing.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: ranker}
  ports:
    - {name: http, port: 9282}

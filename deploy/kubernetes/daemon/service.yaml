apiVersion: v1
kind: Service
metadata:
  name: aucwatch
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: aucwatch}
  ports:
    - {name: http, port: 9282, targetPort: aucwatch}

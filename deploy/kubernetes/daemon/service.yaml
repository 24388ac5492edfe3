# Written by deploy/generate. Change the chart or aucwatch.rules.yaml, and run it again.
apiVersion: v1
kind: Service
metadata:
  name: aucwatch
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: aucwatch}
  ports:
    - name: http
      port: 9282
      targetPort: aucwatch

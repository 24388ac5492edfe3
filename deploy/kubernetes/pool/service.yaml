# Written by deploy/generate. Change the chart or aucwatch.rules.yaml, and run it again.
apiVersion: v1
kind: Service
metadata:
  name: aucwatch-pool
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: aucwatch-pool}
  ports:
    - name: http
      port: 9382
      targetPort: aucwatch

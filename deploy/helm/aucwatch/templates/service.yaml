apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: {{ .Release.Name }}}
  ports:
    - name: {{ if .Values.tls.secret }}https{{ else }}http{{ end }}
      port: {{ eq .Values.mode "daemon" | ternary 9282 9382 }}
      targetPort: {{ include "aucwatch.port" . }}
